/* Filters the available formats by name, and tries them from the smallest. */
#include "weights/quantize/available_formats.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#include "weights/quantize/outliers.h"

/* Appends the available formats to the failure message. */
static status_t append_available_formats(status_t code, const available_format_t *formats,
                                         size_t count) {
    for (size_t i = 0; i < count; i++)
        set_failure_message("%s%s %s with %s activations", failure_message(),
                            i ? ";" : "; the kernel library offers",
                            format_storage_name(&formats[i].format).text,
                            activations_name(&formats[i].activations).text);
    return code;
}

status_t filter_available_formats(const available_format_t *formats, size_t count,
                                  const format_t *name, const activations_t *activations,
                                  available_format_list_t *out) {
    *out = (available_format_list_t){0};
    TRY(ALLOCATE(out->items, count));
    for (const available_format_t *available = formats; available < formats + count; available++)
        if ((!name || format_matches_name(&available->format, name)) &&
            (!activations || same_activations(&available->activations, activations)))
            out->items[out->count++] = *available;
    if (out->count)
        return OK;
    set_failure_message("there is no plan for %s with %s activations at this shape",
                        name ? format_name(name).text : "any format",
                        activations ? activations_name(activations).text : "any");
    return append_available_formats(BAD_INPUT, formats, count);
}

void available_format_list_free(available_format_list_t *list) {
    free(list->items);
    *list = (available_format_list_t){0};
}

status_t settle_outlier_columns(quant_source_t *source, bool is_named,
                                available_format_list_t *available) {
    size_t kept = 0;
    for (size_t i = 0; i < available->count; i++) {
        format_t *storage = &available->items[i].format;
        if (storage->structure == STRUCTURE_OUTLIERS && !storage->inner_dim) {
            outlier_summary_t outliers;
            TRY(summarize_source_outliers(source, &outliers));
            storage->inner_dim = is_named
                                     ? required_outlier_columns(&outliers, source->weights.cols)
                                     : outliers.worth_keeping;
        }
        if (storage->structure == STRUCTURE_SINGLE || storage->inner_dim)
            available->items[kept++] = available->items[i];
    }
    available->count = kept;
    return OK;
}

/* Floats, then int16, then bf16, then int8, then small floats by their mantissas; then the fewest
 * values to a scale. */
static double coarseness(const activations_t *activations) {
    if (activations->kind == ACTIVATIONS_INT16)
        return 0.5;
    if (!has_x_scales(activations))
        return activations->kind == ACTIVATIONS_BF16;
    const unsigned precise_bits = activations->kind == ACTIVATIONS_INT8
                                      ? 8
                                      : activations->type.bits - activations->type.exponent_bits;
    return 10.0 - precise_bits - (activations->block ? 1.0 / activations->block : 0);
}

const available_format_t *find_available_format(const available_format_list_t *list,
                                                const format_t *storage,
                                                const activations_t *preferred) {
    const available_format_t *finest = NULL;
    for (const available_format_t *available = list->items; available < list->items + list->count;
         available++) {
        if (!same_storage(&available->format, storage))
            continue;
        if (preferred && same_activations(&available->activations, preferred))
            return available;
        if (!finest || coarseness(&available->activations) < coarseness(&finest->activations))
            finest = available;
    }
    return finest;
}

bool has_plans_for(const available_format_list_t *list, const format_t *storage,
                   const activations_t *activations) {
    for (const available_format_t *available = list->items; available < list->items + list->count;
         available++) {
        format_t format = available->format;
        format.inner_dim = format.inner_dim ? format.inner_dim : storage->inner_dim;
        if (format.base.bits == storage->base.bits && same_storage(&format, storage) &&
            (!activations || same_activations(&available->activations, activations)))
            return true;
    }
    return false;
}

/* The name breaks ties, so that the order of a library's plans does not matter. */
static int compare_storage_sizes(const void *left, const void *right) {
    const storage_result_t *a = left, *b = right;
    if (a->bits != b->bits)
        return a->bits < b->bits ? -1 : 1;
    return strcmp(format_storage_name(&a->available->format).text,
                  format_storage_name(&b->available->format).text);
}

status_t list_storages(const available_format_list_t *list, size_t rows, size_t cols,
                       storage_selection_t *out) {
    *out = (storage_selection_t){0};
    TRY(ALLOCATE(out->results, list->count));
    for (const available_format_t *available = list->items; available < list->items + list->count;
         available++)
        if (find_available_format(list, &available->format, NULL) == available)
            out->results[out->count++] = (storage_result_t){
                available, format_bits_per_weight(&available->format, rows, cols), NAN,
                .outcome = "larger, so not tried"};
    qsort(out->results, out->count, sizeof *out->results, compare_storage_sizes);
    return OK;
}

bool skip_if_unavailable(storage_result_t *result, status_t status) {
    if (status == UNAVAILABLE)
        snprintf(result->outcome, sizeof result->outcome, "%.95s", failure_message());
    return status == UNAVAILABLE;
}

status_t append_storage_outcomes(status_t code, const storage_selection_t *selection) {
    for (const storage_result_t *result = selection->results;
         result < selection->results + selection->count; result++)
        set_failure_message("%s; %s: %s", failure_message(),
                            format_storage_name(&result->available->format).text, result->outcome);
    return code;
}

typedef struct {
    quant_source_t *source;
    const error_budget_t *budget;
    storage_quantizer_t *quantizer;
    encoded_t *tensor;
    const storage_result_t *current; /* the storage that `tensor` holds now */
} selector_t;

static status_t measure_storage(selector_t *selector, storage_result_t *result) {
    const error_budget_t *budget = selector->budget;
    selector->current = NULL;
    TRY(selector->quantizer(selector->source, &result->available->format, selector->tensor));
    selector->current = result;
    TRY(budget->measure
            ? budget->measure(budget->context, selector->tensor, &result->available->activations,
                              &result->error_parts, &result->weight_error)
            : measure_budgeted_weight_error(selector->source, selector->tensor,
                                            &result->error_parts, &result->weight_error));
    result->error = budgeted_error(&result->error_parts);
    result->estimated = false;
    return OK;
}

/* Quantizes a sample of rows first, to skip formats that are far over the budget. */
static status_t estimate_then_measure(selector_t *selector, storage_result_t *result) {
    const format_t *storage = &result->available->format;
    quant_source_t *sample;
    TRY(quant_source_sample(selector->source, &sample));
    if (sample == selector->source || selector->budget->measure ||
        storage->structure == STRUCTURE_LOW_RANK)
        return measure_storage(selector, result);
    SCOPED(encoded_free) encoded_t sample_tensor = {0};
    weight_error_t estimate;
    TRY(selector->quantizer(sample, storage, &sample_tensor));
    TRY(measure_weight_error(sample, &sample_tensor, &estimate));
    result->error = estimate.extrapolated;
    result->estimated =
        0.9 * estimate.extrapolated - 3 * estimate.standard_error > selector->budget->max_error;
    return result->estimated ? OK : measure_storage(selector, result);
}

/* A library's plans for two-level scales are mostly for ggml's K-quants, with coarse activations.
 */
static status_t try_storage(selector_t *selector, storage_result_t *result, bool has_rivals) {
    if (result->available->format.base.scale_type == SCALES_TWO_LEVEL)
        return FAIL(UNAVAILABLE,
                    "two-level scales come only with a checkpoint's codes or a size limit");
    return has_rivals ? estimate_then_measure(selector, result) : measure_storage(selector, result);
}

/* Wider scales for the same codes gain almost nothing, and are worth their bytes only if they bring
 * the error within the budget. */
static bool is_better(const storage_result_t *result, const storage_result_t *best, double budget) {
    static const double min_gain = 1.01;
    if (!best || isnan(best->error) || (result->error <= budget && best->error > budget))
        return true;
    const bool has_same_name = strcmp(format_name(&result->available->format).text,
                                      format_name(&best->available->format).text) == 0;
    const bool is_wider = result->available->format.base.scale_type == SCALES_F32 &&
                          best->available->format.base.scale_type == SCALES_F16;
    return result->error * (has_same_name && is_wider ? min_gain : 1) < best->error;
}

/* A format within the budget is more accurate than any that is not. Nothing larger than a tie with
 * the first such format is tried, so the lowest error wins in either case. */
static status_t try_smallest_first(selector_t *selector, storage_selection_t *selection,
                                   storage_result_t **best) {
    double limit = INFINITY;
    for (storage_result_t *result = selection->results;
         result < selection->results + selection->count && result->bits <= limit; result++) {
        const status_t status = try_storage(selector, result, selection->count > 1);
        if (skip_if_unavailable(result, status))
            continue;
        TRY(status);
        const bool fits = result->error <= selector->budget->max_error;
        if (fits)
            limit = fmin(limit, SIZE_TIE_RATIO * result->bits);
        snprintf(result->outcome, sizeof result->outcome, "%s",
                 fits ? "as small, but no more accurate" : "over the budget");
        if (is_better(result, *best, selector->budget->max_error))
            *best = result;
    }
    return OK;
}

status_t select_available_format(quant_source_t *source, const available_format_list_t *list,
                                 const error_budget_t *budget, storage_quantizer_t *quantizer,
                                 storage_selection_t *out, encoded_t *tensor) {
    TRY(list_storages(list, source->weights.rows, source->weights.cols, out));
    selector_t selector = {source, budget, quantizer, tensor, NULL};
    storage_result_t *best = NULL;
    TRY(try_smallest_first(&selector, out, &best));
    if (!best)
        return append_storage_outcomes(
            FAIL(BAD_INPUT,
                 "floats cannot be fitted to what the kernel library offers at this shape"),
            out);
    out->best = best;
    return selector.current == best ? OK : measure_storage(&selector, best);
}

void storage_selection_free(storage_selection_t *selection) {
    free(selection->results);
    *selection = (storage_selection_t){0};
}
