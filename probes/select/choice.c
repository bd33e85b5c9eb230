/* Chooses, in order of precedence: a forced format; one that holds already quantized weights
 * exactly, as their checkpoint's does; the smallest fast one within the budget. A kernel library's
 * available formats take the place of the last two. */
#include "probes/select/choice.h"

#include <math.h>
#include <stdio.h>

#include "probes/select/activation_choice.h"
#include "probes/select/advice.h"
#include "probes/select/auto_format.h"
#include "weights/quantize/outliers.h"
#include "weights/quantize/quantize.h"

static status_t use_format(format_search_t *search, const format_t *requested) {
    search->best.requested = *requested;
    TRY(quantize(search->metric.source, requested, &search->best.tensor));
    return format_search_measure(search, &search->best);
}

/* The weight error hides what quantizing constant columns costs, so the user would not otherwise
 * find out. */
static status_t warn_of_constant_columns(format_search_t *search) {
    size_t constant_count;
    TRY(count_rounded_constants(search, &constant_count));
    const short_name_t name = format_name(&search->best.requested);
    if (constant_count)
        snprintf(search->choice->remark, sizeof search->choice->remark,
                 "%.40s rounds %zu nearly constant column%s, where inputs may be huge; "
                 "%.40s+outliers would be far more accurate on those",
                 name.text, constant_count, constant_count == 1 ? "" : "s", name.text);
    return OK;
}

/* Fills in whatever the name left open: the rank, the outlier columns, or the type of 2:4
 * values. */
static status_t choose_forced(format_search_t *search) {
    format_t requested = search->options->format;
    if (search->only_sparse) {
        TRY(choose_auto_format(search));
        TRY(format_parse(USUAL_SPARSE_FORMAT, &requested));
    } else if (requested.structure == STRUCTURE_LOW_RANK && !requested.inner_dim) {
        requested.inner_dim = max_size(max_rank_within(search, 16), 1);
        TRY(find_low_rank(search, requested.inner_dim));
    } else if (requested.structure == STRUCTURE_LOW_RANK) {
        requested.inner_dim = min_size(requested.inner_dim, min_size(search->rows, search->cols));
    } else if (requested.structure == STRUCTURE_OUTLIERS) {
        outlier_summary_t outliers;
        TRY(summarize_source_outliers(search->metric.source, &outliers));
        requested.inner_dim = required_outlier_columns(&outliers, search->cols);
    }
    snprintf(search->choice->reason, sizeof search->choice->reason,
             "the format that was asked for");
    if (!format_search_has_best(search))
        TRY(use_format(search, &requested));
    if (search->best.error > search->budget)
        TRY(try_column_scales(search));
    return warn_of_constant_columns(search);
}

/* The weights then have no error, but the budget also bounds that of `activations`, if not NULL. */
static status_t keep_prequantized(format_search_t *search, const activations_t *activations) {
    const encoded_t *prequantized = search->metric.source->prequantized;
    const double bits = format_search_bits(search, &prequantized->format);
    format_choice_t *choice = search->choice;
    choice->kept = true;
    snprintf(choice->reason, sizeof choice->reason, "the checkpoint's own codes and scales");
    encoded_free(&search->best.tensor);
    search->best = (measured_candidate_t){
        .weight_error.exact = true, .bits = bits, .result_index = choice->result_count};
    if (activations && search->metric.calibration)
        TRY(error_metric_measure_outputs(&search->metric, prequantized, activations,
                                         &search->best.error_parts));
    search->best.error = budgeted_error(&search->best.error_parts);
    return format_search_record(search, format_name(&prequantized->format).text, bits,
                                search->best.error, false, "chosen");
}

/* A checkpoint's own format is replaced only by another that is named, or by a clearly smaller one
 * within an explicit budget. */
static status_t choose_for_prequantized(format_search_t *search) {
    const choice_options_t *options = search->options;
    const format_t *prequantized = &search->metric.source->prequantized->format;
    const double bits = format_search_bits(search, prequantized);
    if (options->has_format && !format_matches_name(prequantized, &options->format))
        return choose_forced(search);
    search->smallest_bits = bits / (SIZE_TIE_RATIO * SIZE_TIE_RATIO);
    if (options->has_budget && !options->has_format && search->budget > 0)
        TRY(choose_auto_format(search));
    if (format_search_has_best(search) && search->best.bits * SIZE_TIE_RATIO <= bits)
        return format_search_record(search, format_name(prequantized).text, bits, 0, false,
                                    "as stored, but larger");
    /* Quantizing may have chosen wider scales than the name implies. */
    if (format_search_has_best(search))
        format_search_set_outcome(search, &search->best, "no smaller than what is stored");
    return keep_prequantized(search, options->has_activations ? &options->activations : NULL);
}

static status_t measure_with_metric(const void *context, const encoded_t *tensor,
                                    const activations_t *activations, quantization_error_t *parts,
                                    weight_error_t *weight_error) {
    return error_metric_measure(context, tensor, activations, parts, weight_error);
}

static status_t choose_from_library(format_search_t *search) {
    const choice_options_t *options = search->options;
    quant_source_t *source = search->metric.source;
    TRY(filter_available_formats(options->available_formats, options->available_format_count,
                                 options->has_format ? &options->format : NULL,
                                 options->has_activations ? &options->activations : NULL,
                                 &search->available));
    TRY(settle_outlier_columns(source, options->has_format, &search->available));
    const available_format_t *available =
        source->prequantized
            ? find_available_format(&search->available, &source->prequantized->format, NULL)
            : NULL;
    if (available)
        return keep_prequantized(search, &available->activations);
    const error_budget_t budget = {
        search->budget, search->metric.calibration ? measure_with_metric : NULL, &search->metric};
    SCOPED(storage_selection_free) storage_selection_t selection = {0};
    measured_candidate_t *best = &search->best;
    TRY(select_available_format(source, &search->available, &budget, quantize_as, &selection,
                                &best->tensor));
    for (const storage_result_t *result = selection.results;
         result < selection.results + selection.count; result++)
        TRY(format_search_record(search, format_name(&result->available->format).text, result->bits,
                                 result->error, result->estimated, result->outcome));
    *best = (measured_candidate_t){.tensor = best->tensor,
                                   .weight_error = selection.best->weight_error,
                                   .error_parts = selection.best->error_parts,
                                   .bits = selection.best->bits,
                                   .error = selection.best->error,
                                   .result_index = (size_t)(selection.best - selection.results)};
    snprintf(search->choice->reason, sizeof search->choice->reason,
             best->error <= search->budget
                 ? "the kernel library's smallest format within %g"
                 : "the kernel library's most accurate format of that name; none is within %g",
             search->budget);
    return OK;
}

static status_t use_assigned_storage(format_search_t *search) {
    const choice_options_t *options = search->options;
    quant_source_t *source = search->metric.source;
    const activations_t *named = options->has_activations ? &options->activations : NULL;
    if (options->available_format_count)
        TRY(filter_available_formats(options->available_formats, options->available_format_count,
                                     &options->storage, named, &search->available));
    for (size_t i = 0; i < search->available.count; i++) /* an open plan takes any outliers */
        if (!search->available.items[i].format.inner_dim)
            search->available.items[i].format.inner_dim = options->storage.inner_dim;
    if (source->prequantized && same_storage(&source->prequantized->format, &options->storage))
        return keep_prequantized(search, named);
    snprintf(search->choice->reason, sizeof search->choice->reason,
             "its share of the size that was asked for");
    search->best.requested = options->storage;
    TRY(quantize_as(source, &options->storage, &search->best.tensor));
    return format_search_measure(search, &search->best);
}

status_t choose_format(quant_source_t *source, const calibration_t *calibration,
                       const choice_options_t *options, format_choice_t *out, encoded_t *tensor) {
    SCOPED(format_search_free) format_search_t search = {0};
    TRY(format_search_create(source, calibration, options, out, &search));
    TRY(options->has_storage              ? use_assigned_storage(&search)
        : options->available_format_count ? choose_from_library(&search)
        : source->prequantized            ? choose_for_prequantized(&search)
        : options->has_format             ? choose_forced(&search)
                                          : choose_auto_format(&search));
    if (search.best.is_evicted)
        TRY(quantize(source, &search.best.requested, &search.best.tensor));
    if (!format_search_best_tensor(&search)->part_count)
        return FAIL(CHECK_FAILED,
                    "no format is within %g with these activations; raise --max-error "
                    "or use finer --activations",
                    search.budget);
    out->format = format_search_best_tensor(&search)->format;
    /* A named format may exceed the default budget, but one that a library merely happens to have
     * may not. */
    const bool is_binding =
        options->has_budget || (options->available_format_count && !options->has_format &&
                                !options->has_storage && !out->kept);
    if (is_binding && !(search.best.error <= search.budget))
        return FAIL(CHECK_FAILED, "%s has an error of %.3g, past %s %g; %s or %s",
                    format_name(&out->format).text, search.best.error,
                    options->has_budget ? "--max-error" : "the default budget of", search.budget,
                    options->has_budget ? "raise it" : "give a larger --max-error",
                    options->available_format_count ? "use a kernel library with a finer format"
                                                    : "leave the format to be chosen");
    format_search_set_outcome(&search, &search.best, "chosen");
    out->weight_error = search.best.weight_error.frobenius;
    out->exact = search.best.weight_error.exact;
    out->error = search.best.error_parts;
    TRY(choose_activations(&search));
    set_budget_advice(out, search.cols, search.best.bits, search.budget);
    encoded_move(&search.best.tensor, tensor);
    return OK;
}

status_t choose_usual_or_available_format(quant_source_t *source, const calibration_t *calibration,
                                          const choice_options_t *options, format_choice_t *out,
                                          encoded_t *tensor) {
    if (options->has_storage)
        return choose_format(source, calibration, options, out, tensor);
    SCOPED(available_format_list_free) available_format_list_t available = {0};
    TRY(filter_available_formats(options->available_formats, options->available_format_count,
                                 options->has_format ? &options->format : NULL, NULL, &available));
    choice_options_t usual = *options;
    usual.available_format_count = 0;
    usual.candidates = &available;
    const status_t status = choose_format(source, calibration, &usual, out, tensor);
    if (status == OK ? has_plans_for(&available, &out->format, &out->activations)
                     : status != CHECK_FAILED)
        return status;
    choice_free(out);
    encoded_free(tensor);
    return choose_format(source, calibration, options, out, tensor);
}

void choice_free(format_choice_t *choice) {
    free(choice->results);
    *choice = (format_choice_t){0};
}

status_t choice_replay(quant_source_t *source, const format_choice_t *choice, encoded_t *tensor,
                       bool *is_same) {
    *is_same = choice->kept;
    if (choice->kept)
        return OK;
    const status_t status = quantize_as(source, &choice->format, tensor);
    if (status != OK)
        return status == UNAVAILABLE ? OK : status;
    weight_error_t weight_error;
    TRY(measure_weight_error(source, tensor, &weight_error));
    *is_same = fabs(weight_error.frobenius - choice->weight_error) <= 1e-8 * weight_error.frobenius;
    return OK;
}
