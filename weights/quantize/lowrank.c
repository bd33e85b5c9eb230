/* Grows an orthonormal basis Q for the columns of W, a block of random directions at a time, and
 * keeps B = Q^T W. Then |W - Q B|^2 = |W|^2 - |B|^2, and the SVD of the small B gives W's.
 *
 * Q is stored transposed, so that both grow by rows. GEMMs are cut into fixed tasks for our own
 * threads, because OpenBLAS's would make the rounding depend on how many there are. */
#include "weights/quantize/lowrank.h"

#include <string.h>

#include "base/parallel.h"
#include "base/random.h"
#include "weights/quantize/blas.h"
#include "weights/quantize/weight_error.h"
#include "weights/quantize/wide_float.h"

enum { FIRST_BLOCK = 16, MAX_BLOCK = 256, OVERSAMPLING = 8, COLUMNS_PER_TASK = 512 };
enum { SLAB_ROWS = 4096, MAX_SLAB_ELEMENTS = 1 << 25 };
/* Multiples of OpenBLAS's own blocking along M and along K. */
enum { BLAS_M = 48, BLAS_K = 1920 };

/* out = alpha * left * right + beta * out, with `right` transposed if asked. */
typedef struct {
    const float *left, *right;
    float *out;
    size_t rows, inner, cols;
    bool transposed;
    float alpha, beta;
    size_t left_stride, out_stride; /* may be 0 where rows are adjacent */
} gemm_t;

static status_t gemm_columns(void *context, size_t first, size_t last) {
    const gemm_t *gemm = context;
    SCOPED(blas_release) const blas_functions_t *blas = blas_acquire();
    blas->cblas_sgemm(CblasRowMajor, CblasNoTrans, gemm->transposed ? CblasTrans : CblasNoTrans,
                      (int)gemm->rows, (int)(last - first), (int)gemm->inner, gemm->alpha,
                      gemm->left, (int)gemm->left_stride,
                      gemm->right + first * (gemm->transposed ? gemm->inner : 1),
                      (int)(gemm->transposed ? gemm->inner : gemm->cols), gemm->beta,
                      gemm->out + first, (int)gemm->out_stride);
    return OK;
}

static status_t run_gemm(gemm_t gemm) {
    gemm.left_stride = max_size(gemm.left_stride, gemm.inner);
    gemm.out_stride = max_size(gemm.out_stride, gemm.cols);
    return gemm.inner ? parallel_ranges(gemm.cols, COLUMNS_PER_TASK, gemm_columns, &gemm) : OK;
}

/* Calls `visit` on slabs of W in order. Rounding depends on where they are cut, so that depends on
 * the shape alone: at multiples of `unit`, where the product of a whole W would be cut anyway. */
static status_t visit_slabs(const row_reader_t *weights, size_t unit, block_visitor_t *visit,
                            gemm_t product) {
    size_t height = min_size(SLAB_ROWS, divide_up(MAX_SLAB_ELEMENTS, max_size(weights->cols, 1)));
    height -= height > unit ? height % unit : 0;
    for (size_t first = 0, last; first < weights->rows; first = last) {
        last = weights->rows - first < height + height / 4 ? weights->rows : first + height;
        SCOPED(matrix_free) matrix_t slab = {0};
        TRY(rows_read_parallel(weights, first, last, &slab));
        TRY(visit(&product, first, &slab));
    }
    return OK;
}

/* These finish a product whose missing factor is W: left W^T, left W, and W right^T. */
static status_t times_transpose(void *context, size_t first, const matrix_t *slab) {
    gemm_t gemm = *(const gemm_t *)context;
    gemm.right = slab->values;
    gemm.out += first;
    gemm.out_stride = gemm.cols;
    gemm.cols = slab->rows;
    return run_gemm(gemm);
}

static status_t times_weights(void *context, size_t first, const matrix_t *slab) {
    gemm_t gemm = *(const gemm_t *)context;
    gemm.left += first;
    gemm.left_stride = gemm.inner;
    gemm.right = slab->values;
    gemm.inner = slab->rows;
    gemm.beta = first > 0 ? 1 : 0;
    return run_gemm(gemm);
}

static status_t weights_times(void *context, size_t first, const matrix_t *slab) {
    gemm_t gemm = *(const gemm_t *)context;
    gemm.left = slab->values;
    gemm.out += first * gemm.cols;
    gemm.rows = slab->rows;
    return run_gemm(gemm);
}

static status_t check_lapack(lapack_int code) {
    if (code == LAPACK_WORK_MEMORY_ERROR)
        return FAIL(SYSTEM_ERROR, "out of memory for factoring the weights");
    return code == 0 ? OK
                     : FAIL(SYSTEM_ERROR, "LAPACK failed to factor the weights (%d)", (int)code);
}

typedef struct {
    const row_reader_t *weights;
    float unit; /* B is kept in units of W's absmax, where its squares fit f32 */
    size_t rank;
    float *basis, *projection; /* Q^T, rank x N, and B, rank x K */
    double captured;           /* |B|^2 */
    rng_t rng;
} factorization_t;

static void factorization_free(factorization_t *factorization) {
    free(factorization->basis);
    free(factorization->projection);
}

static status_t factorization_create(const quant_source_t *source, size_t capacity,
                                     factorization_t *out) {
    TRY(blas_prepare());
    *out = (factorization_t){.weights = &source->weights, .unit = fmaxf(source->absmax, 0x1p-100f)};
    TRY(ALLOCATE(out->basis, capacity * source->weights.rows));
    return ALLOCATE(out->projection, capacity * source->weights.cols);
}

/* Row-major rows are column-major columns, so LAPACK's QR works on them in place. */
static status_t orthonormalize(float *rows, size_t count, size_t length) {
    float reflectors[MAX_BLOCK];
    const lapack_int m = (lapack_int)length, n = (lapack_int)count;
    SCOPED(blas_release) const blas_functions_t *blas = blas_acquire();
    TRY(check_lapack(blas->LAPACKE_sgeqrf(LAPACK_COL_MAJOR, m, n, rows, m, reflectors)));
    return check_lapack(blas->LAPACKE_sorgqr(LAPACK_COL_MAJOR, m, n, n, rows, m, reflectors));
}

/* Twice, because once leaves rounding noise that normalizing magnifies. */
static status_t orthogonalize_against_basis(const factorization_t *factorization, float *block,
                                            size_t count) {
    const size_t rows = factorization->weights->rows, rank = factorization->rank;
    AUTO_FREE float *overlap = NULL;
    TRY(ALLOCATE(overlap, count * rank));
    for (int pass = 0; pass < (rank ? 2 : 1); pass++) {
        TRY(run_gemm(
            (gemm_t){block, factorization->basis, overlap, count, rows, rank, true, .alpha = 1}));
        TRY(run_gemm((gemm_t){overlap, factorization->basis, block, count, rank, rows, false,
                              .alpha = -1, .beta = 1}));
        TRY(orthonormalize(block, count, rows));
    }
    return OK;
}

/* Each power iteration turns the block further toward the largest singular directions left. */
static status_t add_block(factorization_t *factorization, size_t count, int power_iterations) {
    const size_t rows = factorization->weights->rows, cols = factorization->weights->cols;
    const float inverse = 1 / factorization->unit;
    float *left = factorization->basis + factorization->rank * rows,
          *right = factorization->projection + factorization->rank * cols;
    for (size_t i = 0; i < count * cols; i++)
        right[i] = (float)(random_uniform(&factorization->rng) - 0.5);
    for (int pass = 0; pass <= power_iterations; pass++) {
        if (pass > 0)
            TRY(orthonormalize(right, count, cols));
        TRY(visit_slabs(factorization->weights, COLUMNS_PER_TASK, times_transpose,
                        (gemm_t){right, NULL, left, count, cols, rows, true, .alpha = inverse}));
        TRY(orthogonalize_against_basis(factorization, left, count));
        TRY(visit_slabs(factorization->weights, BLAS_K, times_weights,
                        (gemm_t){left, NULL, right, count, rows, cols, false, .alpha = inverse}));
    }
    factorization->captured += dot_product(right, right, count * cols);
    factorization->rank += count;
    return OK;
}

/* B = U S V^T. As column-major, B is its own transpose, so U and V change places in the call.
 * V^T replaces B; `rotation` gets U, rank x rank. */
static status_t decompose(factorization_t *factorization, float *singular_values, float *rotation) {
    const lapack_int cols = (lapack_int)factorization->weights->cols,
                     rank = (lapack_int)factorization->rank;
    SCOPED(blas_release) const blas_functions_t *blas = blas_acquire();
    return check_lapack(blas->LAPACKE_sgesdd(LAPACK_COL_MAJOR, 'O', cols, rank,
                                             factorization->projection, cols, singular_values, NULL,
                                             1, rotation, rank));
}

static size_t full_rank(const quant_source_t *source) {
    return min_size(source->weights.rows, source->weights.cols);
}

/* Whether the sums in a product with a random direction stay within f32. */
static bool can_factor(const quant_source_t *source) {
    return sqrt(source->squared_norm) < 0x1p120;
}

static status_t find_min_rank(const quant_source_t *source, double budget, size_t max_rank,
                              size_t *rank) {
    *rank = 0;
    if (!can_factor(source))
        return OK;
    const size_t capacity = min_size(max_rank + OVERSAMPLING, full_rank(source));
    SCOPED(factorization_free) factorization_t factorization = {0};
    TRY(factorization_create(source, capacity, &factorization));
    const double squared_norm = source->squared_norm / factorization.unit / factorization.unit;
    /* Products in f32 cannot tell a smaller remainder from none. */
    const double target = squared_norm * (1 - fmax(budget * budget, 1e-6));
    while (factorization.rank == 0 || factorization.captured < target) {
        const size_t block_size = min_size(max_size(factorization.rank, FIRST_BLOCK), MAX_BLOCK);
        const size_t count = min_size(block_size, capacity - factorization.rank);
        const double before = factorization.captured;
        if (count == 0)
            return OK;
        TRY(add_block(&factorization, count, 1));
        /* No later direction captures more than this block's did on average. */
        const double rate = (factorization.captured - before) / (double)count;
        if (factorization.captured + rate * (double)(capacity - factorization.rank) < target)
            return OK;
    }
    if (factorization.rank < capacity)
        TRY(add_block(&factorization, min_size(OVERSAMPLING, capacity - factorization.rank), 1));

    AUTO_FREE float *values = NULL;
    TRY(ALLOCATE(values, factorization.rank * (factorization.rank + 1)));
    TRY(decompose(&factorization, values, values + factorization.rank));
    size_t needed = 0;
    for (double retained = 0; needed < factorization.rank && (needed == 0 || retained < target);
         needed++)
        retained += (double)values[needed] * values[needed];
    *rank = needed <= max_rank ? needed : 0;
    return OK;
}

/* The gains of `inverse_view` are applied to the factors' rows and columns. */
static status_t factor(const quant_source_t *source, const scaled_view_t *inverse_view,
                       encoded_t *out) {
    if (!can_factor(source))
        return FAIL(BAD_INPUT, "the weights are too large to factor in f32; scale them down");
    const size_t rank = out->format.inner_dim, rows = out->rows;
    const size_t width = min_size(rank + max_size(OVERSAMPLING, rank / 8), full_rank(source));
    SCOPED(factorization_free) factorization_t factorization = {0};
    TRY(factorization_create(source, width, &factorization));
    while (factorization.rank < width)
        TRY(add_block(&factorization, min_size(MAX_BLOCK, width - factorization.rank), 2));
    AUTO_FREE float *values = NULL;
    TRY(ALLOCATE(values, width * (width + 1)));
    TRY(decompose(&factorization, values, values + width));
    const row_reader_t right = {rank, out->cols, .values = factorization.projection};
    const scaled_view_t right_view = {&right, NULL, inverse_view->column_gains};
    const row_reader_t right_factor = scaled_view_rows(&right_view);
    TRY(round_to_wide_float(&right_factor, &out->parts[0]));

    /* W V, rather than Q U S, keeps the zero rows of W exactly zero. It takes the place of Q. */
    TRY(visit_slabs(&source->weights, BLAS_M, weights_times,
                    (gemm_t){NULL, right.values, factorization.basis, rows, out->cols, rank, true,
                             .alpha = 1}));
    const row_reader_t left = {rows, rank, .values = factorization.basis};
    const scaled_view_t left_view = {&left, inverse_view->row_gains, NULL};
    const row_reader_t left_factor = scaled_view_rows(&left_view);
    return round_to_wide_float(&left_factor, &out->parts[1]);
}

/* An SVD spends its rank on the largest rows and columns. The SVD of the balanced matrix treats
 * them all alike. */
typedef struct {
    float *gains; /* of the rows and then the columns, and then their inverses */
    scaled_view_t view, inverse_view;
    quant_source_t values;
} balanced_matrix_t;

static void balanced_matrix_free(balanced_matrix_t *balanced) {
    quant_source_free(&balanced->values);
    free(balanced->gains);
}

static status_t balanced_matrix_create(quant_source_t *source, balanced_matrix_t *out) {
    const size_t rows = source->weights.rows, count = rows + source->weights.cols;
    const balance_t *balance;
    TRY(quant_source_balance(source, &balance));
    TRY(ALLOCATE(out->gains, 2 * count));
    float *inverses = out->gains + count;
    balancing_gains(balance, ROWS_AXIS, out->gains);
    balancing_gains(balance, COLUMNS_AXIS, out->gains + rows);
    for (size_t i = 0; i < count; i++)
        inverses[i] = 1 / out->gains[i];
    out->view = (scaled_view_t){&source->weights, out->gains, out->gains + rows};
    out->inverse_view = (scaled_view_t){NULL, inverses, inverses + rows};
    const row_reader_t reader = scaled_view_rows(&out->view);
    return quant_source_open(&reader, NULL, &out->values);
}

status_t find_rank(quant_source_t *source, double budget, size_t max_rank, size_t *rank) {
    TRY(find_min_rank(source, budget, max_rank, rank));
    if (!*rank)
        return OK;
    SCOPED(balanced_matrix_free) balanced_matrix_t balanced = {0};
    size_t balanced_rank;
    TRY(balanced_matrix_create(source, &balanced));
    TRY(find_min_rank(&balanced.values, budget, max_rank, &balanced_rank));
    *rank = balanced_rank ? max_size(*rank, balanced_rank) : 0;
    return OK;
}

status_t fit_low_rank(quant_source_t *source, encoded_t *out) {
    static const double min_excess = 1.1; /* over the Frobenius error, for a second SVD to pay */
    quantization_error_t plain_error, balanced_error;
    TRY(factor(source, &(scaled_view_t){0}, out));
    TRY(measure_budgeted_weight_error(source, out, &plain_error, NULL));
    if (budgeted_error(&plain_error) <= min_excess * plain_error.frobenius)
        return OK;
    SCOPED(balanced_matrix_free) balanced_matrix_t balanced = {0};
    SCOPED(encoded_free) encoded_t balanced_tensor = {0};
    TRY(balanced_matrix_create(source, &balanced));
    if (!can_factor(&balanced.values))
        return OK;
    TRY(quant_source_create_output(source, &out->format, &balanced_tensor));
    TRY(factor(&balanced.values, &balanced.inverse_view, &balanced_tensor));
    TRY(measure_budgeted_weight_error(source, &balanced_tensor, &balanced_error, NULL));
    if (budgeted_error(&balanced_error) < budgeted_error(&plain_error))
        encoded_move(&balanced_tensor, out);
    return OK;
}
