/* Measures format candidates, and keeps the best. */
#include "probes/select/format_search.h"

#include <math.h>
#include <stdio.h>

#include "probes/select/format_candidates.h"
#include "weights/quantize/quantize.h"

/* Past this many weights, the best candidate is freed and quantized again later, so that two are
 * never in memory. */
enum { MAX_WEIGHTS_FOR_TWO_COPIES = 1 << 24 };

static void measured_candidate_free(measured_candidate_t *candidate) {
    encoded_free(&candidate->tensor);
}

status_t format_search_create(quant_source_t *source, const calibration_t *calibration,
                              const choice_options_t *options, format_choice_t *choice,
                              format_search_t *out) {
    *choice = (format_choice_t){.is_calibrated = calibration};
    if (calibration) {
        choice->fitted_tokens = calibration->hessian.token_count;
        choice->held_out_tokens = calibration->held_out_count;
    }
    *out = (format_search_t){.options = options,
                             .budget = error_budget_of(options),
                             .rows = source->weights.rows,
                             .cols = source->weights.cols,
                             .only_sparse = options->has_format && !options->format.base.bits,
                             .choice = choice,
                             .smallest_bits = INFINITY};
    return error_metric_create(source, calibration, &out->metric);
}

void format_search_free(format_search_t *search) {
    error_metric_free(&search->metric);
    measured_candidate_free(&search->best);
    available_format_list_free(&search->available);
}

status_t format_search_level_bounds(format_search_t *search, const level_bounds_t **bounds) {
    *bounds = &search->level_bounds;
    if (!search->has_level_bounds)
        TRY(level_bounds_measure(search->metric.source, &search->level_bounds));
    search->has_level_bounds = true;
    return OK;
}

status_t format_search_record(format_search_t *search, const char *name, double bits, double error,
                              bool estimated, const char *outcome) {
    format_choice_t *choice = search->choice;
    TRY(GROW(choice->results, choice->result_count));
    format_result_t *result = &choice->results[choice->result_count++];
    *result = (format_result_t){.bits = bits, .error = error, .estimated = estimated};
    snprintf(result->name, sizeof result->name, "%.47s", name);
    snprintf(result->outcome, sizeof result->outcome, "%s", outcome);
    return OK;
}

void format_search_set_outcome(format_search_t *search, const measured_candidate_t *candidate,
                               const char *outcome) {
    format_result_t *result = &search->choice->results[candidate->result_index];
    snprintf(result->outcome, sizeof result->outcome, "%s", outcome);
}

status_t format_search_measure(format_search_t *search, measured_candidate_t *candidate) {
    static const activations_t float_activations;
    const choice_options_t *options = search->options;
    const format_t *stored = &candidate->tensor.format;
    TRY(error_metric_measure(&search->metric, &candidate->tensor,
                             options->has_activations ? &options->activations : &float_activations,
                             &candidate->error_parts, &candidate->weight_error));
    candidate->error = budgeted_error(&candidate->error_parts);
    candidate->bits = format_search_bits(search, stored);
    candidate->result_index = search->choice->result_count;
    return format_search_record(search, format_candidate_name(&candidate->requested).text,
                                candidate->bits, candidate->error, false, "over the budget");
}

status_t format_search_try(format_search_t *search, const format_t *requested, double max_error,
                           bool *fits) {
    if (format_search_has_best(search) &&
        search->rows * search->cols > MAX_WEIGHTS_FOR_TWO_COPIES) {
        encoded_free(&search->best.tensor);
        search->best.is_evicted = true;
    }
    SCOPED(measured_candidate_free) measured_candidate_t candidate = {.requested = *requested};
    TRY(quantize(search->metric.source, requested, &candidate.tensor));
    TRY(format_search_measure(search, &candidate));
    *fits = candidate.error <= max_error;
    if (!*fits)
        return OK;
    search->smallest_bits = fmin(search->smallest_bits, candidate.bits);
    const double limit = SIZE_TIE_RATIO * search->smallest_bits;
    const bool wins = !format_search_has_best(search) || search->best.bits > limit ||
                      (candidate.bits <= limit && candidate.error < search->best.error);
    const measured_candidate_t *loser = wins ? &search->best : &candidate;
    if (format_search_has_best(search))
        format_search_set_outcome(search, loser,
                                  loser->bits > limit ? "within the budget, but larger"
                                                      : "as small, but no more accurate");
    if (wins) {
        const measured_candidate_t previous_best = search->best;
        search->best = candidate;
        candidate = previous_best;
    }
    return OK;
}
