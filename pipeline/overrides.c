/* Finds the override that counts for each tensor. */
#include "pipeline/globs.h"
#include "pipeline/state.h"

/* Gives the number, from 1, of the last override that matches, or 0; and marks all that do. */
static status_t match_layer(const override_list_t *list, const glob_index_t *index,
                            const layer_t *subject, bool *is_used, size_t *last) {
    json_auto_t *places = json_array();
    TRY(glob_candidates(index, subject->name, places));
    TRY(glob_candidates(index, subject->tensors[0]->name, places));
    for (size_t i = 0; i < json_array_size(places); i++) {
        const size_t place = (size_t)json_integer_value(json_array_get(places, i));
        if (!layer_matches(subject, list->items[place].glob))
            continue;
        is_used[place] = true;
        *last = max_size(*last, place + 1);
    }
    return OK;
}

/* Fills `last` for every layer of the file. */
static status_t match_layers(const override_list_t *list, const selection_t *tensors,
                             size_t *last) {
    AUTO_FREE const char **globs = NULL;
    AUTO_FREE bool *is_used = NULL;
    TRY(ALLOCATE(globs, list->count));
    TRY(ALLOCATE(is_used, list->count));
    for (size_t i = 0; i < list->count; i++)
        globs[i] = list->items[i].glob;
    SCOPED(glob_index_free) glob_index_t index = {0};
    TRY(glob_index_create(globs, list->count, &index));
    for (size_t i = 0; i < tensors->catalog.count; i++)
        TRY(match_layer(list, &index, &tensors->catalog.layers[i], is_used, &last[i]));
    for (size_t i = 0; i < list->count; i++)
        if (!is_used[i])
            return with_context(list->items[i].location, selection_check_glob(tensors, globs[i]));
    return OK;
}

/* Maps each number, with 0 for the command line, to the first that has the same settings. */
static status_t find_firsts(const pipeline_options_t *options, size_t *firsts) {
    json_auto_t *numbers = json_pack("{s:i}", options_name(&options->choice).text, 0);
    for (size_t number = 1; number <= options->overrides.count; number++) {
        const short_name_t settings = options_name(&options->overrides.items[number - 1].choice);
        if (!json_object_get(numbers, settings.text) &&
            json_object_set_new(numbers, settings.text, json_integer((json_int_t)number)) != 0)
            return FAIL(SYSTEM_ERROR, "out of memory");
        firsts[number] = (size_t)json_integer_value(json_object_get(numbers, settings.text));
    }
    return OK;
}

status_t match_overrides(job_t *state) {
    const override_list_t *list = &state->options->overrides;
    const selection_t *tensors = &state->tensors;
    AUTO_FREE size_t *last = NULL;
    AUTO_FREE size_t *firsts = NULL;
    TRY(ALLOCATE(last, tensors->catalog.count));
    TRY(ALLOCATE(firsts, list->count + 1));
    TRY(match_layers(list, tensors, last));
    TRY(find_firsts(state->options, firsts));
    TRY(ALLOCATE(state->override_of, tensors->count));
    for (size_t i = 0; i < tensors->count; i++)
        state->override_of[i] = firsts[last[tensors->layers[i] - tensors->catalog.layers]];
    return OK;
}
