/* Measures the error that the budget bounds: the weights' own, or with calibration data the
 * output's. */
#ifndef PROBES_JUDGE_H
#define PROBES_JUDGE_H

#include "probes/calibration.h"
#include "weights/fit/source.h"
#include "weights/formats/product.h"

typedef struct {
    source *from;
    const calibration *data; /* may be NULL */
    stripe outputs;
    double *products; /* of the original weights */
    double signal_ratio;
} judge;

status judge_create(source *from, const calibration *data, judge *out);
void judge_free(judge *subject);

/* `weights` is the tensor's fidelity to the source. */
status judge_error(const judge *subject, const encoded *tensor, const fidelity *weights,
                   const activations *rounding, double *error);

typedef struct {
    double error;
    double least; /* the truth is very unlikely to be below this */
} estimate;

/* What judge_error would give with float activations, estimated by encoding a sample of rows. */
status judge_estimate(const judge *subject, const format *wanted, estimate *out);

#endif
