/* Measures the error that the budget bounds: the weights' own, or with calibration data the
 * output's. */
#ifndef PROBES_SELECT_JUDGE_H
#define PROBES_SELECT_JUDGE_H

#include "probes/select/calibration.h"
#include "weights/formats/reference_gemm.h"
#include "weights/quantize/source.h"

typedef struct {
    source_t *from;
    const calibration_t *data; /* may be NULL */
    channel_sample_t outputs;
    matrix_t products; /* of the original weights: a row for each token */
    balance_t product_sizes;
    double signal_ratio;
} judge_t;

status_t judge_create(source_t *from, const calibration_t *data, judge_t *out);
void judge_free(judge_t *subject);

/* `rounding` counts only with calibration data. */
status_t judge_error(const judge_t *subject, const encoded_t *tensor, const activations_t *rounding,
                     quantization_error_t *error);

typedef struct {
    double error;
    double least; /* the truth is very unlikely to be below this */
    double whole; /* the error in the Frobenius norm alone */
} estimate_t;

/* The budgeted error with float activations, estimated by encoding a sample of rows. That does not
 * show the worst row or column, so the truth may be far larger. */
status_t judge_estimate(const judge_t *subject, const format_t *wanted, estimate_t *out);

#endif
