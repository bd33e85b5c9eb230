/* Lanczos iteration on W^T W. On a flat spectrum, such as a Gaussian matrix's, it needs tens of
 * passes where power iteration needs thousands. It starts from a seeded random vector, since a
 * constant one finds nothing when rows sum to zero. */
#include "probes/spectrum.h"

#include "base/parallel.h"
#include "base/random.h"
#include "base/simd.h"
#include "weights/quantize/blas.h"

/* The cap keeps the cost in step with the element count. */
enum { MAX_ITERATIONS = 48, TASKS = 16 };
static const double converged = 1e-6;

typedef struct {
    const matrix_t *weights;
    const float *vector;
    double *partial_sums; /* TASKS x cols */
    size_t rows_per_task;
} gram_product_t;

VECTORIZED static void add_row(double *restrict sum, const float *restrict row, double multiple,
                               size_t count) {
    for (size_t i = 0; i < count; i++)
        sum[i] += multiple * row[i];
}

/* One pass serves both products: each row is used for W v and then for W^T (W v). */
static status_t multiply_rows(void *context, size_t first, size_t last) {
    const gram_product_t *product = context;
    const size_t cols = product->weights->cols;
    for (size_t row = first; row < last; row++) {
        const float *values = matrix_row(product->weights, row);
        add_row(product->partial_sums + first / product->rows_per_task * cols, values,
                dot_product(values, product->vector, cols), cols);
    }
    return OK;
}

/* Leaves W^T W v in the first of the partial sums. */
static status_t multiply_gram(gram_product_t *product) {
    const size_t cols = product->weights->cols;
    memset(product->partial_sums, 0, TASKS * cols * sizeof(double));
    TRY(parallel_ranges(product->weights->rows, product->rows_per_task, multiply_rows, product));
    for (size_t i = cols; i < TASKS * cols; i++)
        product->partial_sums[i % cols] += product->partial_sums[i];
    return OK;
}

static double top_eigenvalue(const blas_functions_t *blas, const double *diagonal,
                             const double *off_diagonal, int size) {
    double values[MAX_ITERATIONS], scratch[MAX_ITERATIONS];
    memcpy(values, diagonal, sizeof values);
    memcpy(scratch, off_diagonal, sizeof scratch);
    blas->LAPACKE_dsterf(size, values, scratch);
    return values[size - 1];
}

status_t largest_singular_value(const matrix_t *weights, double *sigma) {
    const blas_functions_t *blas;
    TRY(blas_load(&blas));
    const size_t cols = weights->cols;
    AUTO_FREE float *current = NULL;
    AUTO_FREE double *next = NULL;
    TRY(ALLOCATE(current, 2 * cols));
    TRY(ALLOCATE(next, TASKS * cols));
    float *previous = current + cols;
    random_fill_gaussian(&(rng_t){0}, current, cols);
    const float norm = (float)sqrt(dot_product(current, current, cols));
    for (size_t i = 0; i < cols; i++)
        current[i] /= norm;

    gram_product_t product = {weights, current, next, divide_up(weights->rows, TASKS)};
    double diagonal[MAX_ITERATIONS] = {0}, off_diagonal[MAX_ITERATIONS] = {0}, top = 0;
    for (int step = 0; step < MAX_ITERATIONS; step++) {
        TRY(multiply_gram(&product));
        for (size_t i = 0; i < cols; i++)
            diagonal[step] += next[i] * current[i];
        double squared_norm = 0;
        for (size_t i = 0; i < cols; i++) {
            next[i] -=
                diagonal[step] * current[i] + (step ? off_diagonal[step - 1] * previous[i] : 0);
            squared_norm += next[i] * next[i];
        }
        off_diagonal[step] = sqrt(squared_norm);
        const double before = top;
        top = top_eigenvalue(blas, diagonal, off_diagonal, step + 1);
        if (top - before <= converged * top || off_diagonal[step] <= converged * top)
            break;
        for (size_t i = 0; i < cols; i++) {
            previous[i] = current[i];
            current[i] = (float)(next[i] / off_diagonal[step]);
        }
    }
    *sigma = sqrt(fmax(top, 0));
    return OK;
}
