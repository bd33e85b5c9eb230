/* A choice in the making: the best encoding so far, and what became of each nominee. */
#ifndef PROBES_SELECT_FORMAT_SEARCH_H
#define PROBES_SELECT_FORMAT_SEARCH_H

#include "probes/select/choice.h"
#include "probes/select/error_metric.h"

/* An encoding of the whole tensor, measured. */
typedef struct {
    encoded_t tensor;
    format_t requested; /* encoding it gives `tensor` again */
    bool is_evicted;    /* so `tensor` is empty for now */
    weight_error_t weight_error;
    quantization_error_t error_parts; /* of `error` */
    double bits, error;
    size_t result_index;
} measured_candidate_t;

typedef struct {
    error_metric_t metric;
    const choice_options_t *options;
    double budget;
    size_t rows, cols;
    bool only_sparse;
    format_choice_t *choice;
    measured_candidate_t best;
    double smallest_bits;              /* of anything within the budget so far */
    double min_bits;                   /* nothing smaller is tried */
    available_format_list_t available; /* of those that go by the names asked for */
} format_search_t;

/* `data` may be NULL. Verdicts go to `chosen`. */
status_t format_search_create(quant_source_t *from, const calibration_t *data,
                              const choice_options_t *options, format_choice_t *chosen,
                              format_search_t *out);
void format_search_free(format_search_t *state);

static inline bool format_search_has_best(const format_search_t *state) {
    return state->best.tensor.part_count > 0 || state->best.is_evicted;
}

static inline const encoded_t *format_search_best_tensor(const format_search_t *state) {
    return state->choice->kept ? state->metric.source->prequantized : &state->best.tensor;
}

/* Of a format at the tensor's shape. */
static inline double format_search_bits(const format_search_t *state, const format_t *subject) {
    return format_bits_per_weight(subject, state->rows, state->cols);
}

/* Adds a verdict to the choice. */
status_t format_search_record(format_search_t *state, const char *name, double bits, double error,
                              bool estimated, const char *outcome);
void format_search_set_outcome(format_search_t *state, const measured_candidate_t *subject,
                               const char *outcome);

/* Fills in the rest of a contender that has its tensor, and gives it a verdict. */
status_t format_search_measure(format_search_t *state, measured_candidate_t *subject);

/* Encodes the whole tensor, and keeps the result if it is within the budget and the best so far. */
status_t format_search_try(format_search_t *state, const format_t *wanted, bool *fits);

#endif
