/* Merges other caches into this one. It copies neither compiled objects nor self-test results: a
 * merged search only names its winner, which is compiled here from this program's templates, and
 * verified before it is used. So a source cache need not be trusted. */
#include <sys/stat.h>

#include "base/log.h"
#include "pipeline/cache_commands/commands.h"

typedef struct {
    json_int_t added, replaced, kept, unreadable;
} merge_counts_t;

/* More effort wins, and then more trials. A tie keeps the present entry, so bundles stay the same.
 */
static bool is_more_complete(const buffer_t *incoming, const buffer_t *present) {
    json_auto_t *present_search = json_loadb(buffer_text(present), present->size, 0, NULL);
    json_auto_t *incoming_search = json_loadb(buffer_text(incoming), incoming->size, 0, NULL);
    if (json_number_of(incoming_search, "effort") != json_number_of(present_search, "effort"))
        return json_number_of(incoming_search, "effort") > json_number_of(present_search, "effort");
    return json_object_size(json_object_get(incoming_search, "trials")) >
           json_object_size(json_object_get(present_search, "trials"));
}

static status_t merge_item(const cache_t *from, const cache_item_t *item, const cache_t *into,
                           merge_counts_t *counts) {
    SCOPED(buffer_free) buffer_t incoming = {0};
    SCOPED(buffer_free) buffer_t present = {0};
    if (cache_inspect(from, item->kind, item->key, &incoming) != ENTRY_VALID) {
        log_warning("%s/%s/%s is damaged, unreadable or from a later version, and was left out",
                    from->folder.text, entry_kind_name(item->kind), item->key.hex);
        counts->unreadable++;
        return OK;
    }
    const entry_state_t entry_state = cache_inspect(into, item->kind, item->key, &present);
    if (entry_state == ENTRY_MISSING || entry_state == ENTRY_DAMAGED) {
        counts->added++;
    } else if (entry_state == ENTRY_VALID && item->kind == CACHED_SEARCH &&
               is_more_complete(&incoming, &present)) {
        counts->replaced++;
    } else {
        counts->kept++;
        return OK;
    }
    return cache_write(into, item->kind, item->key, &incoming);
}

static status_t merge_cache(const char *folder, const cache_t *into, merge_counts_t *counts) {
    cache_t from;
    SCOPED(inventory_free) inventory_t files = {0};
    TRY(cache_open_foreign(folder, &from));
    TRY(inventory_list(&from, &files));
    if (!files.count)
        log_warning("%s has no cache entries", folder);
    for (const cache_item_t *item = files.items; item < files.items + files.count; item++)
        if (item->kind != CACHED_OBJECT && item->kind != CACHED_SELFTEST)
            TRY(merge_item(&from, item, into, counts));
    return OK;
}

status_t cache_command_merge(cache_command_t *command, json_t *report) {
    const text_list_t *sources = &command->options->sources;
    for (size_t i = 0; i < sources->count; i++) {
        struct stat info;
        if (stat(sources->items[i], &info) != 0 || !S_ISDIR(info.st_mode))
            return FAIL(BAD_INPUT, "%s is not a folder; name the caches to take entries from",
                        sources->items[i]);
    }
    TRY(cache_require_writable(&command->cache));
    merge_counts_t counts = {0};
    for (size_t i = 0; i < sources->count; i++)
        TRY(merge_cache(sources->items[i], &command->cache, &counts));
    json_object_update_new(report, json_pack("{s:I, s:I, s:I, s:I}", "added", counts.added,
                                             "replaced", counts.replaced, "kept", counts.kept,
                                             "unreadable", counts.unreadable));
    return OK;
}
