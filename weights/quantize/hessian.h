/* The Hessian of a layer's squared output error with respect to one row of W, which is X^T X, and
 * the factor of it that error feedback needs.
 *
 * With H = R^T R, a row's errors e cost |R e|^2. R is upper triangular, so if columns are rounded
 * from the last to the first, each can aim to cancel what the errors before it add to its own term.
 * Only its own rounding is then left, at a cost of R[i][i]^2 for a unit of squared error. */
#ifndef WEIGHTS_QUANTIZE_HESSIAN_H
#define WEIGHTS_QUANTIZE_HESSIAN_H

#include "weights/quantize/linear_algebra.h"

enum {
    /* The order keeps each aligned run of this many columns together, so that a scale group's, or a
     * 2:4 group's, can be settled when its turn comes. */
    FEEDBACK_BLOCK = 32,
    MAX_FEEDBACK_COLS = 32768 /* whose matrix takes 8.6 GB */
};

typedef struct {
    size_t cols, token_count;
    double *diagonal;
    f64_matrix_t pending; /* weighted tokens that `matrix` does not have yet */

    /* H, or no values if only the diagonal is kept. Once factored, it is in the `order`, and
     * matrix[i][j] for j > i is R[i][j] / R[i][i]. */
    f64_matrix_t matrix;
    uint32_t *order; /* the columns, with those that have the largest inputs last */
    /* R[i][i]^2 by column, relative to a typical column's, like llama.cpp's importance matrix. */
    float *importance;
} hessian_t;

/* `is_diagonal` ignores the inputs' correlations, which is fast, but allows no error feedback. */
status_t hessian_create(size_t cols, bool is_diagonal, hessian_t *out);
void hessian_free(hessian_t *hessian);

/* `token` has `cols` finite values. */
status_t hessian_add(hessian_t *hessian, const float *token);

/* Call it once, after at least one token that is not all zeros. */
status_t hessian_factor(hessian_t *hessian);

#endif
