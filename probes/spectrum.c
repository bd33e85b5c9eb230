/* Lanczos iteration on W^T W. On a flat spectrum, such as a Gaussian matrix's, it needs tens of
 * passes where power iteration needs thousands. It starts from a seeded random vector, since a
 * constant one finds nothing when rows sum to zero. */
#include "probes/spectrum.h"

#include "base/parallel.h"
#include "base/random.h"
#include "base/simd.h"
#include "weights/quantize/blas.h"

/* The cap keeps the cost in step with the element count. */
enum { MAX_ITERATIONS = 48, PIECES = 16 };
static const double converged = 1e-6;

typedef struct {
    const matrix_t *weights;
    const float *vector;
    double *partial_sums; /* PIECES x cols */
    size_t piece_rows;
} product_t;

VECTORIZED static void add_row(double *restrict sum, const float *restrict row, double multiple,
                               size_t count) {
    for (size_t i = 0; i < count; i++)
        sum[i] += multiple * row[i];
}

/* One pass serves both products: each row is used for W v and then for W^T (W v). */
static status_t multiply_piece(void *context, size_t first, size_t last) {
    const product_t *job = context;
    const size_t cols = job->weights->cols;
    for (size_t row = first; row < last; row++) {
        const float *values = matrix_row(job->weights, row);
        add_row(job->partial_sums + first / job->piece_rows * cols, values,
                dot_product(values, job->vector, cols), cols);
    }
    return OK;
}

/* Leaves W^T W v in the first of the partial sums. */
static status_t multiply(product_t *job) {
    const size_t cols = job->weights->cols;
    memset(job->partial_sums, 0, PIECES * cols * sizeof(double));
    TRY(parallel_ranges(job->weights->rows, job->piece_rows, multiply_piece, job));
    for (size_t i = cols; i < PIECES * cols; i++)
        job->partial_sums[i % cols] += job->partial_sums[i];
    return OK;
}

static double top_eigenvalue(const blas_functions_t *blas, const double *diagonal,
                             const double *beside, int size) {
    double values[MAX_ITERATIONS], scratch[MAX_ITERATIONS];
    memcpy(values, diagonal, sizeof values);
    memcpy(scratch, beside, sizeof scratch);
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
    TRY(ALLOCATE(next, PIECES * cols));
    float *previous = current + cols;
    random_fill_gaussian(&(rng_t){0}, current, cols);
    const float norm = (float)sqrt(dot_product(current, current, cols));
    for (size_t i = 0; i < cols; i++)
        current[i] /= norm;

    product_t job = {weights, current, next, divide_up(weights->rows, PIECES)};
    double diagonal[MAX_ITERATIONS] = {0}, beside[MAX_ITERATIONS] = {0}, top = 0;
    for (int step = 0; step < MAX_ITERATIONS; step++) {
        TRY(multiply(&job));
        for (size_t i = 0; i < cols; i++)
            diagonal[step] += next[i] * current[i];
        double energy = 0;
        for (size_t i = 0; i < cols; i++) {
            next[i] -= diagonal[step] * current[i] + (step ? beside[step - 1] * previous[i] : 0);
            energy += next[i] * next[i];
        }
        beside[step] = sqrt(energy);
        const double before = top;
        top = top_eigenvalue(blas, diagonal, beside, step + 1);
        if (top - before <= converged * top || beside[step] <= converged * top)
            break;
        for (size_t i = 0; i < cols; i++) {
            previous[i] = current[i];
            current[i] = (float)(next[i] / beside[step]);
        }
    }
    *sigma = sqrt(fmax(top, 0));
    return OK;
}
