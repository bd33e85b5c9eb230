/* Measures the error that the budget bounds: the weights' own, or with calibration data the
 * output's. */
#ifndef PROBES_SELECT_JUDGE_H
#define PROBES_SELECT_JUDGE_H

#include "probes/select/calibration.h"
#include "weights/formats/product.h"
#include "weights/quantize/source.h"

typedef struct {
    source *from;
    const calibration *data; /* may be NULL */
    stripe outputs;
    matrix products; /* of the original weights: a row for each token */
    balance product_sizes;
    double signal_ratio;
} judge;

status judge_create(source *from, const calibration *data, judge *out);
void judge_free(judge *subject);

/* `rounding` counts only with calibration data. */
status judge_error(const judge *subject, const encoded *tensor, const activations *rounding,
                   quantization_error *error);

typedef struct {
    double error;
    double least; /* the truth is very unlikely to be below this */
    double whole; /* the error in the Frobenius norm alone */
} estimate;

/* The budgeted error with float activations, estimated by encoding a sample of rows. That does not
 * show the worst row or column, so the truth may be far larger. */
status judge_estimate(const judge *subject, const format *wanted, estimate *out);

#endif
