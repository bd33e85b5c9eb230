/* Takes the requested type, or int8 where that is faster; then restricts it to what a kernel
 * library has. */
#include "probes/select/activation_choice.h"

/* With calibration data, the coarsest and so fastest type that stays within the budget. Types
 * coarser than int8 always cost some accuracy, so they are tried only under an explicit budget. */
static status_t choose_fastest_activations(format_search_t *search) {
    static const char *const fastest_first[] = {"int8-row", "int8-b256", "int8"};
    const choice_options_t *options = search->options;
    format_choice_t *choice = search->choice;
    choice->activations = options->has_activations ? options->activations : (activations_t){0};
    if (options->has_activations || !options->target_prefers_int8 || search->budget == 0 ||
        !is_integer_valued(&choice->format.base))
        return OK;
    /* If the weights alone are over the budget, quantizing X is not what matters. */
    if (!search->metric.calibration || search->best.error > search->budget)
        return activations_parse("int8", &choice->activations);
    const size_t count = COUNT_OF(fastest_first);
    for (size_t i = options->has_budget ? 0 : count - 1; i < count; i++) {
        activations_t activations;
        quantization_error_t error;
        TRY(activations_parse(fastest_first[i], &activations));
        TRY(error_metric_measure_outputs(&search->metric, format_search_best_tensor(search),
                                         &activations, &error));
        if (budgeted_error(&error) <= search->budget) {
            choice->activations = activations;
            choice->error = error;
            break;
        }
    }
    return OK;
}

/* Falls back to the most precise available type, with which the best format was measured. */
static void restrict_to_available_activations(format_search_t *search) {
    format_choice_t *choice = search->choice;
    const available_format_t *available =
        find_available_format(&search->available, &choice->format, &choice->activations);
    if (!same_activations(&available->activations, &choice->activations))
        choice->error = search->best.error_parts;
    choice->activations = available->activations;
}

status_t choose_activations(format_search_t *search) {
    TRY(choose_fastest_activations(search));
    if (search->options->available_format_count)
        restrict_to_available_activations(search);
    return OK;
}
