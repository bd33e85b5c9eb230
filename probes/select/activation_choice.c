/* Takes the requested type, or int8, bf16 or int16 where that is faster; then restricts it to what
 * a kernel library has. */
#include "probes/select/activation_choice.h"

#include <math.h>

#include "weights/quantize/int16_rounding.h"

/* Takes `name` if the outputs stay within the budget with it, on the calibration data. */
static status_t try_activations(format_search_t *search, const char *name, bool *fits) {
    activations_t activations;
    quantization_error_t error;
    TRY(activations_parse(name, &activations));
    TRY(error_metric_measure_outputs(&search->metric, format_search_best_tensor(search),
                                     &activations, &error));
    *fits = budgeted_error(&error) <= search->budget;
    if (*fits) {
        search->choice->activations = activations;
        search->choice->error = error;
    }
    return OK;
}

/* Without data, this assumes the most that rounding can err, and that it is independent of the
 * weights' error. */
static status_t choose_if_it_fits(format_search_t *search, const char *name,
                                  double max_rounding_error) {
    const double error = search->best.error;
    /* Weights that are over the budget have been accepted with their error, which hides X's. */
    const bool is_hidden = error > search->budget && error >= 4 * max_rounding_error;
    bool fits = is_hidden || hypot(error, max_rounding_error) <= search->budget;
    if (search->metric.calibration && !is_hidden)
        return try_activations(search, name, &fits);
    return fits ? activations_parse(name, &search->choice->activations) : OK;
}

static status_t choose_int16_if_it_fits(format_search_t *search) {
    int16_rounding_t rounding;
    TRY(int16_rounding_measure(format_search_best_tensor(search), &rounding));
    /* Calibration measures only the rounding of X, so the table's must be too small to matter. */
    if (rounding.has_zero_columns || rounding.table_error > MAX_INT16_TABLE_ERROR / 2 ||
        rounding.table_error * rounding.column_ratio > search->budget / 4)
        return OK;
    return choose_if_it_fits(search, "int16", int16_worst_error(&rounding));
}

/* Whoever has f16 or f32 weights, or f32 factors, wants their precision. */
static status_t choose_for_float_weights(format_search_t *search) {
    const format_t *format = &search->choice->format;
    if (suits_bf16_products(&format->base))
        return choose_if_it_fits(search, "bf16", 0x1p-8);
    const bool has_f16_factors = format->structure == STRUCTURE_LOW_RANK && format->base.bits == 16;
    const bool is_dense_table = format->base.map == MAP_TABLE && !format->base.sparse;
    return has_f16_factors || is_dense_table ? choose_int16_if_it_fits(search) : OK;
}

/* With calibration data, the coarsest and so fastest type that stays within the budget. Types
 * coarser than int8 always cost some accuracy, so they are tried only under an explicit budget. */
static status_t choose_fastest_activations(format_search_t *search) {
    static const char *const fastest_first[] = {"int8-row", "int8-b256", "int8"};
    const choice_options_t *options = search->options;
    format_choice_t *choice = search->choice;
    choice->activations = options->has_activations ? options->activations : (activations_t){0};
    if (options->has_activations || !options->target_prefers_int8 || search->budget == 0)
        return OK;
    if (!is_integer_valued(&choice->format.base))
        return choose_for_float_weights(search);
    /* If the weights alone are over the budget, quantizing X is not what matters. */
    if (!search->metric.calibration || search->best.error > search->budget)
        return activations_parse("int8", &choice->activations);
    const size_t count = COUNT_OF(fastest_first);
    bool fits = false;
    for (size_t i = options->has_budget ? 0 : count - 1; i < count && !fits; i++)
        TRY(try_activations(search, fastest_first[i], &fits));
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
    const activations_t fastest = search->choice->activations;
    const bool are_named = search->options->has_activations;
    if (search->options->available_format_count)
        restrict_to_available_activations(search);
    if (!are_named && same_activations(&fastest, &search->choice->activations))
        return OK;
    return require_suits_activations(format_search_best_tensor(search),
                                     &search->choice->activations, are_named);
}
