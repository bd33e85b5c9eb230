/* A row-major matrix of f32, which either borrows its values or owns them. */
#ifndef WEIGHTS_MATRIX_H
#define WEIGHTS_MATRIX_H

#include "base/memory.h"
#include "weights/limits.h"

typedef struct {
    size_t rows, cols;
    const float *values;
    float *owned; /* the same as `values`, or NULL when they are borrowed */
} matrix_t;

/* All zeros. */
status_t matrix_create(size_t rows, size_t cols, matrix_t *out);
void matrix_free(matrix_t *matrix);

status_t matrix_copy(const matrix_t *original, matrix_t *out);

/* Raises each entry of `absmax` to the largest magnitude in its column. */
void update_column_absmax(const matrix_t *matrix, float *absmax);

static inline const float *matrix_row(const matrix_t *matrix, size_t row) {
    return matrix->values + row * matrix->cols;
}

/* Accumulates in f64: sums in f32 put the norm of an 8192 x 8192 matrix 10% low. */
double dot_product(const float *a, const float *b, size_t count);

/* Rows converted to f64, and packed in the order in which add_dot_products() reads them. */
typedef struct {
    size_t rows, cols;
    double *values;
} f64_rows_t;

status_t f64_rows_create(const matrix_t *matrix, f64_rows_t *out);
void f64_rows_free(f64_rows_t *rows);

/* A GEMM in f64: adds row i of `x` times row j of `weights` to sums[i * stride + j]. Each product
 * is bit-identical to dot_product(), which is several times slower. */
status_t add_dot_products(const f64_rows_t *x, const matrix_t *weights, double *sums,
                          size_t stride);

/* The minimum and the maximum of count >= 1 values. */
void value_range(const float *values, size_t count, float *min, float *max);

/* The largest magnitude of count >= 1 values. */
float value_absmax(const float *values, size_t count);

/* For qsort: ascending order. */
int compare_floats(const void *a, const void *b);
/* Leaves the values sorted. There must be some. */
float sort_for_median(float *values, size_t count);

/* The value that sorting would put at `index`, in linear time. Reorders them; none may be NaN. */
double select_nth(double *values, size_t count, size_t index);

/* sqrt(squared_error / squared_norm), where no error against no norm is 0. */
double relative_error(double squared_error, double squared_norm);

#endif
