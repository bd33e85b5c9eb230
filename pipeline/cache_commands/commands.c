/* Opens a cache, and answers the questions that change nothing. */
#include "pipeline/cache_commands/commands.h"

#include "config.h"
#include "tuner/search/record.h"

status_t cache_command_open(const cache_command_options_t *options, cache_command_t *out) {
    out->options = options;
    TRY(cache_open(options->tuning.cache_folder, &out->cache));
    TRY(inventory_list(&out->cache, &out->files));
    return search_catalog_read(&out->cache, &out->files, &options->filter, &out->searches);
}

void cache_command_close(cache_command_t *command) {
    search_catalog_free(&command->searches);
    inventory_free(&command->files);
}

static json_t *sizes_by_kind(const inventory_t *files) {
    json_t *kinds = json_object();
    for (size_t kind = 0; kind < ENTRY_KINDS; kind++) {
        json_int_t count = 0, bytes = 0;
        for (const cache_item_t *item = files->items; item < files->items + files->count; item++) {
            count += item->kind == kind;
            bytes += item->kind == kind ? (json_int_t)item->size : 0;
        }
        json_object_set_new(kinds, entry_kind_name((entry_kind_t)kind),
                            json_pack("{s:I, s:I}", "count", count, "bytes", bytes));
    }
    return kinds;
}

status_t cache_command_list(cache_command_t *command, json_t *report) {
    json_t *listed = json_array();
    for (size_t i = 0; i < command->searches.count; i++)
        if (!json_has_text(command->searches.items[i].entry, "role", ROLE_COPY))
            json_array_append_new(listed,
                                  stored_search_to_json(&command->searches.items[i], false));
    json_object_set_new(report, "searches", listed);
    json_object_set_new(report, "unknown_searches",
                        json_integer((json_int_t)command->searches.unknown_count));
    json_object_set_new(report, "entries", sizes_by_kind(&command->files));
    return OK;
}

status_t cache_command_show(cache_command_t *command, json_t *report) {
    if (!command->searches.count)
        return FAIL(BAD_INPUT, "%s has no such search; opscope-cache list gives those that it has",
                    command->cache.folder.text);
    json_t *shown = json_array();
    for (size_t i = 0; i < command->searches.count; i++)
        json_array_append_new(shown, stored_search_to_json(&command->searches.items[i], true));
    json_object_set_new(report, "searches", shown);
    return OK;
}

/* It changes exactly when the keys of the searches that a run would look for do. */
status_t cache_command_key(cache_command_t *command, json_t *report) {
    SCOPED(tuning_context_close) tuning_context_t context = {0};
    TRY(tuning_context_open(&command->options->tuning, &context));
    TRY(tuning_context_find_devices(&command->options->tuning, &context));
    short_name_t key = {"opscope-" PACKAGE_VERSION};
    digest_t all = {0};
    json_t *parts = json_array();
    for (const tuner_t *tuner = context.tuners; tuner < context.tuners + context.tuner_count;
         tuner++) {
        if (tuner == context.tuners || tuner->target != tuner[-1].target)
            name_append(&key, "-%s", tuner->arch->name);
        all = key_with_environment(tuner, digest_with_text(all, tuner->arch->name));
        json_array_append_new(
            parts,
            json_pack("{s:s, s:s, s:o, s:o, s:o}", "target", tuner->target->name, "arch",
                      tuner->arch->name, "device", json_from_text(tuner->device.name), "threads",
                      tuner->device.threads ? json_integer((json_int_t)tuner->device.threads)
                                            : json_null(),
                      "compiler", json_from_text(tuner->tools->compiler.version)));
    }
    name_append(&key, "-%.16s", all.hex);
    json_object_set_new(report, "key", json_string(key.text));
    json_object_set_new(report, "devices", parts);
    return OK;
}
