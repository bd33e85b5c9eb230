/* Takes what was asked for, or int8 where it is faster; and then what a kernel library has. */
#include "probes/select/activation_choice.h"

/* With calibration data, the coarsest and so fastest type that stays within the budget. Types
 * coarser than int8 always cost some accuracy, so only a budget that was asked for buys them. */
static status_t choose_by_rule(format_search_t *state) {
    static const char *const fastest_first[] = {"int8-row", "int8-b256", "int8"};
    const choice_options_t *options = state->options;
    format_choice_t *out = state->choice;
    out->activations = options->has_activations ? options->activations : (activations_t){0};
    if (options->has_activations || !options->target_prefers_int8 || state->budget == 0 ||
        !is_integer_valued(&out->format.base))
        return OK;
    /* If the weights alone are over the budget, rounding X is not what matters. */
    if (!state->metric.calibration || state->best.error > state->budget)
        return activations_parse("int8", &out->activations);
    const size_t count = COUNT_OF(fastest_first);
    for (size_t i = options->has_budget ? 0 : count - 1; i < count; i++) {
        activations_t rounding;
        quantization_error_t error;
        TRY(activations_parse(fastest_first[i], &rounding));
        TRY(error_metric_measure(&state->metric, format_search_best_tensor(state), &rounding,
                                 &error));
        if (budgeted_error(&error) <= state->budget) {
            out->activations = rounding;
            out->error = error;
            break;
        }
    }
    return OK;
}

/* What is not offered gives way to the finest that is, by which the winner was judged. */
static void keep_to_offered_activations(format_search_t *state) {
    format_choice_t *out = state->choice;
    const available_format_t *taken =
        find_available_format(&state->available, &out->format, &out->activations);
    if (!same_activations(&taken->activations, &out->activations))
        out->error = state->best.error_parts;
    out->activations = taken->activations;
}

status_t choose_activations(format_search_t *state) {
    TRY(choose_by_rule(state));
    if (state->options->available_format_count)
        keep_to_offered_activations(state);
    return OK;
}
