/* The rules of choice: a forced format; else one that holds quantized weights exactly, as their
 * checkpoint's does; else the smallest fast one within the budget. A kernel library's offers take
 * the place of the last two. */
#include "probes/select/choice.h"

#include <math.h>
#include <stdio.h>

#include "probes/select/activation_choice.h"
#include "probes/select/advice.h"
#include "probes/select/auto_format.h"
#include "weights/quantize/outliers.h"
#include "weights/quantize/quantize.h"

enum { OUTLIER_SHARE = 128 };

static status_t take(format_search_t *state, const format_t *wanted) {
    state->best.requested = *wanted;
    TRY(quantize(state->metric.source, wanted, &state->best.tensor));
    return format_search_measure(state, &state->best);
}

/* The weight error hides what rounding them costs, so the user would not otherwise find out. */
static status_t remark_on_constant_columns(format_search_t *state) {
    size_t constant;
    TRY(count_rounded_constants(state, &constant));
    const short_name_t name = format_name(&state->best.requested);
    if (constant)
        snprintf(state->choice->remark, sizeof state->choice->remark,
                 "%.40s rounds %zu nearly constant column%s, where inputs may be huge; "
                 "%.40s+outliers would be far more accurate on those",
                 name.text, constant, constant == 1 ? "" : "s", name.text);
    return OK;
}

/* Settles whatever the name left open. */
static status_t choose_forced(format_search_t *state) {
    const quant_source_t *from = state->metric.source;
    format_t wanted = state->options->format;
    if (state->only_sparse) {
        TRY(choose_auto_format(state));
        TRY(format_parse("sparse24-int8", &wanted));
    } else if (wanted.structure == STRUCTURE_LOW_RANK && !wanted.inner_dim) {
        wanted.inner_dim = max_size(largest_rank_within(state, 16), 1);
        TRY(find_low_rank(state, wanted.inner_dim));
    } else if (wanted.structure == STRUCTURE_LOW_RANK) {
        wanted.inner_dim = min_size(wanted.inner_dim, min_size(state->rows, state->cols));
    } else if (wanted.structure == STRUCTURE_OUTLIERS) {
        outlier_summary_t outliers;
        TRY(summarize_outliers(&from->weights, from->importance, &outliers));
        wanted.inner_dim =
            outliers.worth_keeping ? outliers.worth_keeping : divide_up(state->cols, OUTLIER_SHARE);
    }
    snprintf(state->choice->reason, sizeof state->choice->reason, "the format that was asked for");
    if (!format_search_has_best(state))
        TRY(take(state, &wanted));
    if (state->best.error > state->budget)
        TRY(try_column_scales(state));
    return remark_on_constant_columns(state);
}

/* Its weights have no error, but the budget also bounds that of a `rounding` that is not NULL. */
static status_t keep_given(format_search_t *state, const activations_t *rounding) {
    const encoded_t *given = state->metric.source->prequantized;
    const double bits = format_search_bits(state, &given->format);
    format_choice_t *out = state->choice;
    out->kept = true;
    snprintf(out->reason, sizeof out->reason, "the checkpoint's own codes and scales");
    encoded_free(&state->best.tensor);
    state->best = (measured_candidate_t){
        .weight_error.exact = true, .bits = bits, .result_index = out->result_count};
    if (rounding && state->metric.calibration)
        TRY(error_metric_measure(&state->metric, given, rounding, &state->best.error_parts));
    state->best.error = budgeted_error(&state->best.error_parts);
    return format_search_record(state, format_name(&given->format).text, bits, state->best.error,
                                false, "chosen");
}

/* What a checkpoint stored gives way only to another format by name, or to a clearly smaller one
 * within an explicit budget. */
static status_t choose_over_given(format_search_t *state) {
    const choice_options_t *options = state->options;
    const format_t *given = &state->metric.source->prequantized->format;
    const double bits = format_search_bits(state, given);
    if (options->has_format && !format_matches_name(given, &options->format))
        return choose_forced(state);
    state->smallest_bits = bits / (SIZE_TIE_RATIO * SIZE_TIE_RATIO);
    if (options->has_budget && !options->has_format && state->budget > 0)
        TRY(choose_auto_format(state));
    if (format_search_has_best(state) && state->best.bits * SIZE_TIE_RATIO <= bits)
        return format_search_record(state, format_name(given).text, bits, 0, false,
                                    "as stored, but larger");
    if (format_search_has_best(state)) /* fitting may settle on wider scales than its name has */
        format_search_set_outcome(state, &state->best, "no smaller than what is stored");
    return keep_given(state, options->has_activations ? &options->activations : NULL);
}

static status_t judge_offer(const void *context, const encoded_t *tensor,
                            const activations_t *rounding, quantization_error_t *error) {
    return error_metric_measure(context, tensor, rounding, error);
}

static status_t choose_offered(format_search_t *state) {
    const choice_options_t *options = state->options;
    quant_source_t *from = state->metric.source;
    TRY(filter_available_formats(options->available_formats, options->available_format_count,
                                 options->has_format ? &options->format : NULL,
                                 options->has_activations ? &options->activations : NULL,
                                 &state->available));
    const available_format_t *own =
        from->prequantized
            ? find_available_format(&state->available, &from->prequantized->format, NULL)
            : NULL;
    if (own)
        return keep_given(state, &own->activations);
    const error_budget_t rule = {state->budget, state->metric.calibration ? judge_offer : NULL,
                                 &state->metric};
    SCOPED(storage_selection_free) storage_selection_t pick = {0};
    measured_candidate_t *best = &state->best;
    TRY(select_available_format(from, &state->available, &rule, &pick, &best->tensor));
    for (const storage_result_t *each = pick.results; each < pick.results + pick.count; each++)
        TRY(format_search_record(state, format_name(&each->available->format).text, each->bits,
                                 each->error, each->estimated, each->outcome));
    *best = (measured_candidate_t){.tensor = best->tensor,
                                   .weight_error = pick.best->weight_error,
                                   .error_parts = pick.best->error_parts,
                                   .bits = pick.best->bits,
                                   .error = pick.best->error,
                                   .result_index = (size_t)(pick.best - pick.results)};
    snprintf(state->choice->reason, sizeof state->choice->reason,
             best->error <= state->budget
                 ? "the kernel library's smallest format within %g"
                 : "the kernel library's most accurate format of that name; none is within %g",
             state->budget);
    return OK;
}

status_t choose_format(quant_source_t *from, const calibration_t *data,
                       const choice_options_t *options, format_choice_t *out, encoded_t *tensor) {
    SCOPED(format_search_free) format_search_t state = {0};
    TRY(format_search_create(from, data, options, out, &state));
    TRY(options->available_format_count ? choose_offered(&state)
        : from->prequantized            ? choose_over_given(&state)
        : options->has_format           ? choose_forced(&state)
                                        : choose_auto_format(&state));
    if (state.best.is_evicted)
        TRY(quantize(from, &state.best.requested, &state.best.tensor));
    if (!format_search_best_tensor(&state)->part_count)
        return FAIL(CHECK_FAILED,
                    "no format is within %g with these activations; raise --max-error "
                    "or use finer --activations",
                    state.budget);
    out->format = format_search_best_tensor(&state)->format;
    /* The default budget gives way to a named format, but not to what a library happens to have. */
    const bool is_binding = options->has_budget ||
                            (options->available_format_count && !options->has_format && !out->kept);
    if (is_binding && !(state.best.error <= state.budget))
        return FAIL(CHECK_FAILED, "%s has an error of %.3g, past %s %g; %s or %s",
                    format_name(&out->format).text, state.best.error,
                    options->has_budget ? "--max-error" : "the default budget of", state.budget,
                    options->has_budget ? "raise it" : "give a larger --max-error",
                    options->available_format_count ? "use a kernel library with a finer format"
                                                    : "leave the format to be chosen");
    format_search_set_outcome(&state, &state.best, "chosen");
    out->weight_error = state.best.weight_error.frobenius;
    out->exact = state.best.weight_error.exact;
    out->error = state.best.error_parts;
    TRY(choose_activations(&state));
    set_budget_advice(out, state.cols, state.best.bits, state.budget);
    encoded_move(&state.best.tensor, tensor);
    return OK;
}

void choice_free(format_choice_t *subject) {
    free(subject->results);
    *subject = (format_choice_t){0};
}

status_t choice_replay(quant_source_t *from, const format_choice_t *chosen, encoded_t *tensor,
                       bool *same) {
    *same = chosen->kept;
    if (chosen->kept)
        return OK;
    const status_t outcome = quantize_as(from, &chosen->format, tensor);
    if (outcome != OK)
        return outcome == UNAVAILABLE ? OK : outcome;
    weight_error_t result;
    TRY(measure_weight_error(from, tensor, &result));
    *same = fabs(result.frobenius - chosen->weight_error) <= 1e-8 * result.frobenius;
    return OK;
}
