/* Matches overrides to layers. */
#include "pipeline/overrides.h"

#include <string.h>

#include "pipeline/globs.h"

short_name_t choice_options_name(const choice_options_t *options) {
    short_name_t name = {0};
    name_append(&name, "format=%s activations=%s",
                options->has_format ? format_name(&options->format).text : "auto",
                options->has_activations ? activations_name(&options->activations).text : "auto");
    if (options->has_budget)
        name_append(&name, " max-error=%.15g", options->budget);
    if (options->has_storage)
        name_append(&name, " sized=%s", format_storage_name(&options->storage).text);
    return name;
}

/* A glob may match a layer's own name, or that of the first tensor that it is stored in. */
static size_t last_match(const glob_set_t *globs, const layer_t *layer) {
    const size_t last = glob_set_last_match(globs, layer->name);
    const char *stored_name = layer->tensors[0]->name;
    return strcmp(stored_name, layer->name) == 0
               ? last
               : max_size(last, glob_set_last_match(globs, stored_name));
}

/* Most lines of a long file are the names of layers, and need no pass over them all. */
static status_t require_all_match(const override_list_t *overrides, const selection_t *tensors) {
    SCOPED(string_map_free) string_map_t names = {0};
    for (size_t i = 0; i < tensors->catalog.count; i++) {
        const layer_t *layer = &tensors->catalog.layers[i];
        const char *unused;
        TRY(MAP_ENTRY(&names, layer->name, unused));
        TRY(MAP_ENTRY(&names, layer->tensors[0]->name, unused));
    }
    for (size_t i = 0; i < overrides->count; i++) {
        const tensor_override_t *override = &overrides->items[i];
        if (!string_map_find(&names, override->glob))
            TRY(with_context(override->location, selection_check_glob(tensors, override->glob)));
    }
    return OK;
}

/* Maps each number, with 0 for the defaults, to the first that has the same settings. */
static status_t find_firsts(const override_list_t *overrides, const choice_options_t *defaults,
                            size_t *firsts) {
    SCOPED(string_map_free) string_map_t by_settings = {0};
    for (size_t number = 0; number <= overrides->count; number++) {
        const choice_options_t *options = number ? &overrides->items[number - 1].choice : defaults;
        const size_t count_before = by_settings.count;
        size_t *first;
        TRY(MAP_ENTRY(&by_settings, choice_options_name(options).text, first));
        if (by_settings.count > count_before)
            *first = number;
        firsts[number] = *first;
    }
    return OK;
}

status_t match_overrides(const override_list_t *overrides, const choice_options_t *defaults,
                         const selection_t *tensors, size_t *numbers) {
    if (!overrides->count)
        return OK;
    TRY(require_all_match(overrides, tensors));
    SCOPED(glob_set_free) glob_set_t globs = {0};
    for (size_t i = 0; i < overrides->count; i++)
        TRY(glob_set_add(&globs, overrides->items[i].glob));
    AUTO_FREE size_t *firsts = NULL;
    TRY(ALLOCATE(firsts, overrides->count + 1));
    TRY(find_firsts(overrides, defaults, firsts));
    for (size_t i = 0; i < tensors->count; i++)
        numbers[i] = firsts[last_match(&globs, tensors->layers[i])];
    return OK;
}
