/* Products and Cholesky's factorization in f64, on BLAS and LAPACK. Matrices are row-major.
 *
 * These libraries round differently on each kind of CPU. In f64 that is a billionth of an f32's
 * last place, so results that are then rounded to f32 are nearly always the same everywhere. */
#ifndef WEIGHTS_QUANTIZE_LINEAR_ALGEBRA_H
#define WEIGHTS_QUANTIZE_LINEAR_ALGEBRA_H

#include "base/memory.h"

/* Takes the routines from a library that the process has loaded, instead of loading OpenBLAS beside
 * it, which would take over that library's own calls. */
status_t linear_algebra_borrow(const char *library);

/* Call this before the rest, and outside any parallel loop. */
status_t linear_algebra_prepare(void);

typedef struct {
    double *values;
    size_t rows, cols, stride;
} f64_matrix_t;

static inline f64_matrix_t submatrix(f64_matrix_t whole, size_t row, size_t col, size_t rows,
                                     size_t cols) {
    return (f64_matrix_t){whole.values + row * whole.stride + col, rows, cols, whole.stride};
}

/* out += a b^T, on the calling thread. */
void add_product_with_transpose(f64_matrix_t a, f64_matrix_t b, f64_matrix_t out);

/* out += factor a^T a, in the upper triangle. The lower one gets arbitrary values. */
status_t add_gram_matrix(f64_matrix_t a, double factor, f64_matrix_t out);

/* Replaces the upper triangle of a positive definite matrix with the R whose R^T R it is. */
status_t cholesky_factor(f64_matrix_t matrix);

#endif
