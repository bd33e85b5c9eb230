/* A matrix to be encoded, with what every attempt on it would otherwise work out again. */
#ifndef WEIGHTS_QUANTIZE_SOURCE_H
#define WEIGHTS_QUANTIZE_SOURCE_H

#include "weights/formats/encoded.h"
#include "weights/formats/precision.h"
#include "weights/quantize/error_metric.h"

typedef struct source source;
struct source {
    row_reader weights;      /* read again on each pass, unless they are `held` */
    matrix held;             /* a small tensor, converted once */
    const float *importance; /* of each column, by its activations' mean square; or NULL */
    const encoded *given;    /* what a checkpoint stored, which the weights decode; or NULL */
    precision precision;
    double *row_energies; /* squared norms */
    double energy;
    float least, greatest, peak;

    /* The row that defeated the last attempt at exact recovery. The next one starts there, so a
     * tensor that is exact but for one row fails each format at once. */
    _Atomic size_t witness;

    /* Made on first use. They point back here, so a source must not be moved. */
    source *sample, *kept;
    bool is_loss_known, pruning_loses;
    balance sizes;

    source *whole; /* of a sample */
};

/* What `weights` reads must outlive the source, and so must `importance`. */
status source_open(const row_reader *weights, const float *importance, source *out);
/* Takes over `weights` if it owns its values. */
status source_create(matrix weights, const float *importance, source *out);
void source_free(source *subject);

/* A few rows, each drawn with a chance in proportion to its energy; or the source itself if it is
 * that small. */
status source_sample(source *subject, source **sample);

/* A sample's columns have the weights that the whole matrix gives them. */
status source_balance(source *from, const balance **sizes);

/* The values that a part stores: all, or with 2:4 the two most important of each four, as a matrix
 * half as wide. */
status source_stored(source *subject, const encoding *axes, source **stored);

/* Replaces `out` with a tensor of its shape, whose columns are in their own order and at their own
 * size. */
status source_blank(const source *subject, const format *wanted, encoded *out);

typedef struct {
    double error;          /* relative, in the Frobenius norm */
    double weighted_error; /* the same with columns weighted by their importance */
    double drawn_error;    /* of a sample: what weighted_error would be for the whole */
    double drawn_spread;   /* the standard error of that */
    bool exact;
} fidelity;

status source_compare(const source *subject, const encoded *tensor, fidelity *out);

/* The weights' error as a budget sees it. Of a sample's, only the typical row's says anything of
 * the whole matrix. */
status source_error(source *from, const encoded *tensor, quantization_error *out);

#endif
