/* What the user asked of each tensor. */
#include "tuner/job/state.h"

choice_options tensor_options(const job *state, size_t index) {
    const job_options *options = state->options;
    choice_options wanted = options->choice;
    for (size_t i = 0; i < options->overrides.count; i++)
        if (layer_matches(state->tensors.layers[index], options->overrides.items[i].glob))
            wanted = options->overrides.items[i].choice;
    for (size_t i = 0; i < state->tuning_count; i++)
        wanted.target_prefers_int8 |= state->tunings[i].target->prefers_int8;
    return wanted;
}

status check_overrides(const job *state) {
    const override_list *list = &state->options->overrides;
    for (const tensor_override *each = list->items; each < list->items + list->count; each++)
        TRY(about(each->place, selection_check_glob(&state->tensors, each->glob)));
    return OK;
}
