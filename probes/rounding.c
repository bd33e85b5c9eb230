/* Takes what was asked for, or int8 where it is faster; and then what a kernel library has. */
#include "probes/rounding.h"

/* With calibration data, the coarsest and so fastest type that stays within the budget. */
static status choose_by_rule(contest *state) {
    static const char *const fastest_first[] = {"int8-row", "int8-b256", "int8"};
    const choice_options *options = state->options;
    choice *out = state->out;
    out->activations = options->has_activations ? options->activations : (activations){0};
    if (options->has_activations || !options->target_prefers_int8 || state->budget == 0 ||
        !is_integer_valued(&out->format.base))
        return OK;
    /* If the weights alone are over the budget, rounding X is not what matters. */
    if (!state->judge.data || state->best.error > state->budget)
        return activations_parse("int8", &out->activations);
    for (size_t i = 0; i < COUNT_OF(fastest_first); i++) {
        activations rounding;
        double error;
        TRY(activations_parse(fastest_first[i], &rounding));
        TRY(judge_error(&state->judge, winner_of(state), &state->best.weights, &rounding, &error));
        if (error <= state->budget) {
            out->activations = rounding;
            out->judged_error = error;
            break;
        }
    }
    return OK;
}

/* What is not offered gives way to the finest that is, by which the winner was judged. */
static void keep_to_offered_activations(contest *state) {
    choice *out = state->out;
    const offer *taken = offer_of(&state->offered, &out->format, &out->activations);
    if (!same_activations(&taken->activations, &out->activations))
        out->judged_error = state->best.error;
    out->activations = taken->activations;
}

status choose_activations(contest *state) {
    TRY(choose_by_rule(state));
    if (state->options->offer_count)
        keep_to_offered_activations(state);
    return OK;
}
