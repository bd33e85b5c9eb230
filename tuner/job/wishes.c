/* What the user asked of each tensor. */
#include "tuner/job/state.h"

choice_options tensor_options(const job *state, size_t index) {
    const job_options *options = state->options;
    const size_t number = state->override_of[index];
    choice_options wanted = number ? options->overrides.items[number - 1].choice : options->choice;
    for (size_t i = 0; i < state->tuning_count; i++)
        wanted.target_prefers_int8 |= state->tunings[i].target->prefers_int8;
    return wanted;
}

status match_overrides(job *state) {
    const override_list *list = &state->options->overrides;
    TRY(ALLOCATE(state->override_of, state->tensors.count));
    for (size_t number = 1; number <= list->count; number++) {
        const tensor_override *each = &list->items[number - 1];
        TRY(about(each->place, selection_check_glob(&state->tensors, each->glob)));
        for (size_t i = 0; i < state->tensors.count; i++)
            if (layer_matches(state->tensors.layers[i], each->glob))
                state->override_of[i] = number;
    }
    return OK;
}
