/* A matrix to be encoded, with what every attempt on it would otherwise work out again. */
#ifndef WEIGHTS_QUANTIZE_SOURCE_H
#define WEIGHTS_QUANTIZE_SOURCE_H

#include "weights/formats/encoded.h"
#include "weights/formats/tolerance.h"
#include "weights/quantize/quantization_error.h"

typedef struct source quant_source_t;
struct source {
    row_reader_t weights;          /* read again on each pass, unless they are `held` */
    matrix_t f32_copy;             /* a small tensor, converted once */
    const float *importance;       /* of each column, by its activations' mean square; or NULL */
    const encoded_t *prequantized; /* what a checkpoint stored, which the weights decode; or NULL */
    exact_tolerance_t precision;
    double *row_squared_norms; /* squared norms */
    double squared_norm;
    float min, max, absmax;

    /* The row that defeated the last attempt at exact recovery. The next one starts there, so a
     * tensor that is exact but for one row fails each format at once. */
    _Atomic size_t inexact_row;

    /* Made on first use. They point back here, so a source must not be moved. */
    quant_source_t *sample, *pruned;
    bool is_pruning_checked, is_pruning_lossy;
    balance_t balance;

    quant_source_t *parent; /* of a sample */
};

/* What `weights` reads must outlive the source, and so must `importance`. */
status_t quant_source_open(const row_reader_t *weights, const float *importance,
                           quant_source_t *out);
/* Takes over `weights` if it owns its values. */
status_t quant_source_create(matrix_t weights, const float *importance, quant_source_t *out);
void quant_source_free(quant_source_t *subject);

/* A few rows, each drawn with a chance in proportion to its energy; or the source itself if it is
 * that small. */
status_t quant_source_sample(quant_source_t *subject, quant_source_t **sample);

/* A sample's columns have the weights that the whole matrix gives them. */
status_t quant_source_balance(quant_source_t *from, const balance_t **sizes);

/* The values that a part stores: all, or with 2:4 the two most important of each four, as a matrix
 * half as wide. */
status_t quant_source_stored_values(quant_source_t *subject, const encoding_t *axes,
                                    quant_source_t **stored);

/* Replaces `out` with a tensor of its shape, whose columns are in their own order and at their own
 * size. */
status_t quant_source_create_output(const quant_source_t *subject, const format_t *wanted,
                                    encoded_t *out);

typedef struct {
    double frobenius;      /* relative, in the Frobenius norm */
    double weighted;       /* the same with columns weighted by their importance */
    double extrapolated;   /* of a sample: what weighted_error would be for the whole */
    double standard_error; /* the standard error of that */
    bool exact;
} weight_error_t;

status_t measure_weight_error(const quant_source_t *subject, const encoded_t *tensor,
                              weight_error_t *out);

/* The weights' error as a budget sees it. Of a sample's, only the typical row's says anything of
 * the whole matrix. */
status_t source_error(quant_source_t *from, const encoded_t *tensor, quantization_error_t *out);

#endif
