/* Removes what is damaged, and the entries that meet all of the user's conditions. */
#include <math.h>

#include "pipeline/cache_commands/commands.h"
#include "pipeline/cache_commands/verify_winner.h"

static const double seconds_a_day = 24 * 3600;

typedef struct {
    cache_command_t *command;
    json_t *chosen; /* the keys of the searches that meet the conditions on searches */
    size_t count, bytes;
} pruning_t;

static status_t choose_if_stale(winner_verifier_t *verifier, const stored_search_t *search,
                                void *chosen) {
    (void)verifier;
    if (!search->is_current)
        json_object_set_new(chosen, search->item.key.hex, json_true());
    return OK;
}

static status_t choose_searches(pruning_t *pruning) {
    search_catalog_t *searches = &pruning->command->searches;
    if (pruning->command->options->prunes_stale)
        return visit_stored_searches(&pruning->command->options->tuning, searches, choose_if_stale,
                                     pruning->chosen);
    for (size_t i = 0; i < searches->count; i++)
        json_object_set_new(pruning->chosen, searches->items[i].item.key.hex, json_true());
    return OK;
}

static bool meets_conditions(const pruning_t *pruning, const cache_item_t *item) {
    const cache_command_options_t *options = pruning->command->options;
    const bool names_searches = options->prunes_stale || !filter_is_empty(&options->filter);
    if (names_searches &&
        (item->kind != CACHED_SEARCH || !json_object_get(pruning->chosen, item->key.hex)))
        return false;
    if (!isnan(options->min_days))
        return difftime(time(NULL), item->used) >= options->min_days * seconds_a_day;
    return names_searches || options->prunes_all || options->max_bytes != SIZE_MAX;
}

/* Objects go first: they are most of the bytes, and the quickest to make again. */
static int compare_eviction_order(const void *a, const void *b) {
    const cache_item_t *left = a, *right = b;
    if ((left->kind == CACHED_OBJECT) != (right->kind == CACHED_OBJECT))
        return left->kind == CACHED_OBJECT ? -1 : 1;
    return (left->used > right->used) - (left->used < right->used);
}

static status_t drop(pruning_t *pruning, const cache_item_t *item) {
    pruning->count++;
    pruning->bytes += item->size;
    return pruning->command->options->is_dry_run
               ? OK
               : cache_remove(&pruning->command->cache, item->kind, item->key);
}

/* Leaves the others in the inventory. */
static status_t drop_damaged(pruning_t *pruning) {
    inventory_t *files = &pruning->command->files;
    SCOPED(buffer_free) buffer_t content = {0};
    size_t kept = 0;
    for (const cache_item_t *item = files->items; item < files->items + files->count; item++) {
        if (cache_inspect(&pruning->command->cache, item->kind, item->key, &content) ==
            ENTRY_DAMAGED)
            TRY(drop(pruning, item));
        else
            files->items[kept++] = *item;
    }
    files->count = kept;
    return OK;
}

status_t cache_command_prune(cache_command_t *command, json_t *report) {
    const cache_command_options_t *options = command->options;
    json_auto_t *chosen = json_object();
    pruning_t pruning = {.command = command, .chosen = chosen};
    TRY(choose_searches(&pruning));
    TRY(drop_damaged(&pruning));
    const inventory_t *files = &command->files;
    if (files->count)
        qsort(files->items, files->count, sizeof *files->items, compare_eviction_order);
    size_t left = files->count, bytes_left = 0;
    for (size_t i = 0; i < files->count; i++)
        bytes_left += files->items[i].size;
    const size_t goal = options->max_bytes == SIZE_MAX ? 0 : options->max_bytes;
    for (const cache_item_t *item = files->items;
         item < files->items + files->count && bytes_left > goal; item++) {
        if (!meets_conditions(&pruning, item))
            continue;
        TRY(drop(&pruning, item));
        left--;
        bytes_left -= item->size;
    }
    json_object_update_new(report, json_pack("{s:b, s:{s:I, s:I}, s:{s:I, s:I}}", "dry_run",
                                             options->is_dry_run, "removed", "count",
                                             (json_int_t)pruning.count, "bytes",
                                             (json_int_t)pruning.bytes, "left", "count",
                                             (json_int_t)left, "bytes", (json_int_t)bytes_left));
    return OK;
}
