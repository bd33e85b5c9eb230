/* Measures encodings, and keeps the best. */
#include "probes/select/format_search.h"

#include <math.h>
#include <stdio.h>

#include "probes/select/format_candidates.h"
#include "weights/quantize/quantize.h"

/* Past this many weights, a tensor is encoded again sooner than two encodings are held. */
enum { MAX_HELD_TWICE = 1 << 24 };

static void contender_free(measured_candidate_t *subject) {
    encoded_free(&subject->tensor);
}

status_t format_search_create(quant_source_t *from, const calibration_t *data,
                              const choice_options_t *options, format_choice_t *chosen,
                              format_search_t *out) {
    *chosen = (format_choice_t){.is_calibrated = data};
    *out = (format_search_t){.options = options,
                             .budget = error_budget_of(options),
                             .rows = from->weights.rows,
                             .cols = from->weights.cols,
                             .only_sparse = options->has_format && !options->format.base.bits,
                             .choice = chosen,
                             .smallest_bits = INFINITY};
    return error_metric_create(from, data, &out->metric);
}

void format_search_free(format_search_t *state) {
    error_metric_free(&state->metric);
    contender_free(&state->best);
    available_format_list_free(&state->available);
}

status_t format_search_record(format_search_t *state, const char *name, double bits, double error,
                              bool estimated, const char *outcome) {
    format_choice_t *out = state->choice;
    TRY(GROW(out->results, out->result_count));
    format_result_t *added = &out->results[out->result_count++];
    *added = (format_result_t){.bits = bits, .error = error, .estimated = estimated};
    snprintf(added->name, sizeof added->name, "%.47s", name);
    snprintf(added->outcome, sizeof added->outcome, "%s", outcome);
    return OK;
}

void format_search_set_outcome(format_search_t *state, const measured_candidate_t *subject,
                               const char *outcome) {
    format_result_t *entry = &state->choice->results[subject->result_index];
    snprintf(entry->outcome, sizeof entry->outcome, "%s", outcome);
}

status_t format_search_measure(format_search_t *state, measured_candidate_t *subject) {
    static const activations_t unrounded;
    const choice_options_t *options = state->options;
    const format_t *stored = &subject->tensor.format;
    TRY(measure_weight_error(state->metric.source, &subject->tensor, &subject->weight_error));
    TRY(error_metric_measure(&state->metric, &subject->tensor,
                             options->has_activations ? &options->activations : &unrounded,
                             &subject->error_parts));
    subject->error = budgeted_error(&subject->error_parts);
    subject->bits = format_search_bits(state, stored);
    subject->result_index = state->choice->result_count;
    return format_search_record(state, format_candidate_name(&subject->requested).text,
                                subject->bits, subject->error, false, "over the budget");
}

status_t format_search_try(format_search_t *state, const format_t *wanted, bool *fits) {
    if (format_search_has_best(state) && state->rows * state->cols > MAX_HELD_TWICE) {
        encoded_free(&state->best.tensor);
        state->best.is_evicted = true;
    }
    SCOPED(contender_free) measured_candidate_t rival = {.requested = *wanted};
    TRY(quantize(state->metric.source, wanted, &rival.tensor));
    TRY(format_search_measure(state, &rival));
    *fits = rival.error <= state->budget;
    if (!*fits)
        return OK;
    state->smallest_bits = fmin(state->smallest_bits, rival.bits);
    const double limit = SIZE_TIE_RATIO * state->smallest_bits;
    const bool wins = !format_search_has_best(state) || state->best.bits > limit ||
                      (rival.bits <= limit && rival.error < state->best.error);
    const measured_candidate_t *loser = wins ? &state->best : &rival;
    if (format_search_has_best(state))
        format_search_set_outcome(state, loser,
                                  loser->bits > limit ? "within the budget, but larger"
                                                      : "as small, but no more accurate");
    if (wins) {
        const measured_candidate_t beaten = state->best;
        state->best = rival;
        rival = beaten;
    }
    return OK;
}
