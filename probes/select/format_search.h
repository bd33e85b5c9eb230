/* The state of a search for a format: the best candidate so far, and each candidate's result. */
#ifndef PROBES_SELECT_FORMAT_SEARCH_H
#define PROBES_SELECT_FORMAT_SEARCH_H

#include "probes/select/choice.h"
#include "probes/select/error_metric.h"
#include "probes/select/level_bound.h"

/* The whole tensor quantized to one format, with its errors. */
typedef struct {
    encoded_t tensor;
    format_t requested; /* quantizing to this gives `tensor` again */
    bool is_evicted;    /* `tensor` was freed to save memory */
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
    available_format_list_t available; /* those that match the requested names */
    bool has_level_bounds;
    level_bounds_t level_bounds;
} format_search_t;

/* `calibration` may be NULL. Results are recorded in `choice`. */
status_t format_search_create(quant_source_t *source, const calibration_t *calibration,
                              const choice_options_t *options, format_choice_t *choice,
                              format_search_t *out);
void format_search_free(format_search_t *search);

static inline bool format_search_has_best(const format_search_t *search) {
    return search->best.tensor.part_count > 0 || search->best.is_evicted;
}

static inline const encoded_t *format_search_best_tensor(const format_search_t *search) {
    return search->choice->kept ? search->metric.source->prequantized : &search->best.tensor;
}

/* Bits per weight of a format at the tensor's shape. */
static inline double format_search_bits(const format_search_t *search, const format_t *format) {
    return format_bits_per_weight(format, search->rows, search->cols);
}

/* Measures them on first use. */
status_t format_search_level_bounds(format_search_t *search, const level_bounds_t **bounds);

/* Adds a result to the choice. */
status_t format_search_record(format_search_t *search, const char *name, double bits, double error,
                              bool estimated, const char *outcome);
void format_search_set_outcome(format_search_t *search, const measured_candidate_t *candidate,
                               const char *outcome);

/* Measures a candidate that has its tensor, and records its result. */
status_t format_search_measure(format_search_t *search, measured_candidate_t *candidate);

/* Quantizes the whole tensor. `fits` says whether its error is within `max_error`, and if so the
 * result is kept if it is the best so far. */
status_t format_search_try(format_search_t *search, const format_t *requested, double max_error,
                           bool *fits);

#endif
