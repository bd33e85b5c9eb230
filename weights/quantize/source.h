/* A matrix to be quantized, with the statistics that every format tried on it shares. */
#ifndef WEIGHTS_QUANTIZE_SOURCE_H
#define WEIGHTS_QUANTIZE_SOURCE_H

#include "weights/formats/encoded.h"
#include "weights/formats/tolerance.h"
#include "weights/quantize/hessian.h"
#include "weights/quantize/quantization_error.h"

typedef struct quant_source quant_source_t;
struct quant_source {
    row_reader_t weights;          /* read again on each pass, unless there is an `f32_copy` */
    matrix_t f32_copy;             /* of a small tensor, converted once */
    const float *importance;       /* of each column, like llama.cpp's imatrix; or NULL */
    const hessian_t *hessian;      /* that the importance came from, for error feedback; or NULL */
    const encoded_t *prequantized; /* a checkpoint's own codes and scales; or NULL */
    exact_tolerance_t precision;
    double *row_squared_norms;
    double squared_norm;
    float min, max, absmax;

    /* The row at which exact recovery last failed. The next attempt starts there, so a tensor that
     * is exact but for one row fails each format at once. */
    _Atomic size_t inexact_row;

    /* Computed on first use. They point back here, so a source must not be moved. */
    quant_source_t *sample, *small_sample, *pruned;
    bool is_pruning_checked, is_pruning_lossy;
    balance_t balance;
    float *column_absmax;

    quant_source_t *parent; /* of a sample */
    quant_source_t *owner;  /* of an unweighted view: where its balance and absmax are cached */
};

/* What `weights` reads must outlive the source, and so must `importance`. */
status_t quant_source_open(const row_reader_t *weights, const float *importance,
                           quant_source_t *out);
/* Takes over `weights` if it owns its values. */
status_t quant_source_create(matrix_t weights, const float *importance, quant_source_t *out);
/* A view of the same weights with no importance. It shares the statistics that do not depend on
 * importance with `source`, which must outlive it. */
status_t quant_source_open_unweighted(quant_source_t *source, quant_source_t *out);
void quant_source_free(quant_source_t *source);

/* A few rows, sampled with probability proportional to their squared norms; or the source itself if
 * it is that small. */
status_t quant_source_sample(quant_source_t *source, quant_source_t **sample);

/* The same with so few that many formats can be tried for the cost of one on the whole matrix. */
status_t quant_source_small_sample(quant_source_t *source, quant_source_t **sample);

/* Fills a matrix of any number of rows in the same way. Rows may repeat. */
status_t quant_source_sample_rows(const quant_source_t *source, matrix_t *sampled);

/* A sample has its parent's column gains. */
status_t quant_source_balance(quant_source_t *source, const balance_t **balance);

/* The largest magnitude of each column. */
status_t quant_source_column_absmax(quant_source_t *source, const float **absmax);

/* The values that a part stores: all, or with 2:4 the two most important of each four, as a matrix
 * half as wide. */
status_t quant_source_stored_values(quant_source_t *source, const encoding_t *encoding,
                                    quant_source_t **stored);

/* Replaces `out` with an empty tensor of the source's shape, with identity gather indices and
 * column scales. */
status_t quant_source_create_output(const quant_source_t *source, const format_t *format,
                                    encoded_t *out);

#endif
