/* Grows an orthonormal basis Q for the columns of W, a block of random directions at a time, and
 * keeps B = Q^T W. Then |W - Q B|^2 = |W|^2 - |B|^2, and the SVD of the small B gives W's.
 *
 * Q is stored transposed, so that both grow by rows. Products are cut into fixed pieces for our own
 * threads, because OpenBLAS's would make the rounding depend on how many there are. */
#include "weights/quantize/lowrank.h"

#include <string.h>

#include "base/parallel.h"
#include "base/random.h"
#include "weights/quantize/blas.h"
#include "weights/quantize/wide_float.h"

enum { FIRST_BLOCK = 16, LARGEST_BLOCK = 256, OVERSAMPLING = 8, PIECE_COLUMNS = 512 };
enum { SLAB_ROWS = 4096, LARGEST_SLAB = 1 << 25 };
/* Multiples of the rows that OpenBLAS takes together, and of the terms that it sums together. */
enum { BLAS_ROWS = 48, BLAS_TERMS = 1920 };

/* out = alpha * left * right + beta * out, with `right` transposed if asked. */
typedef struct {
    const float *left, *right;
    float *out;
    size_t rows, inner, cols;
    bool transposed;
    float alpha, beta;
    size_t left_stride, out_stride; /* may be 0 where rows are adjacent */
} gemm_t;

static status_t multiply_piece(void *context, size_t first, size_t last) {
    const gemm_t *job = context;
    SCOPED(blas_release) const blas_functions_t *blas = blas_acquire();
    blas->cblas_sgemm(CblasRowMajor, CblasNoTrans, job->transposed ? CblasTrans : CblasNoTrans,
                      (int)job->rows, (int)(last - first), (int)job->inner, job->alpha, job->left,
                      (int)job->left_stride,
                      job->right + first * (job->transposed ? job->inner : 1),
                      (int)(job->transposed ? job->inner : job->cols), job->beta, job->out + first,
                      (int)job->out_stride);
    return OK;
}

static status_t multiply(gemm_t job) {
    job.left_stride = max_size(job.left_stride, job.inner);
    job.out_stride = max_size(job.out_stride, job.cols);
    return job.inner ? parallel_ranges(job.cols, PIECE_COLUMNS, multiply_piece, &job) : OK;
}

/* Calls `visit` on slabs of W in order. Rounding depends on where they are cut, so that depends on
 * the shape alone: at multiples of `unit`, where the product of a whole W would be cut anyway. */
static status_t visit_slabs(const row_reader_t *weights, size_t unit, block_visitor_t *visit,
                            gemm_t product) {
    size_t height = min_size(SLAB_ROWS, divide_up(LARGEST_SLAB, max_size(weights->cols, 1)));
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
    gemm_t job = *(const gemm_t *)context;
    job.right = slab->values;
    job.out += first;
    job.out_stride = job.cols;
    job.cols = slab->rows;
    return multiply(job);
}

static status_t times_weights(void *context, size_t first, const matrix_t *slab) {
    gemm_t job = *(const gemm_t *)context;
    job.left += first;
    job.left_stride = job.inner;
    job.right = slab->values;
    job.inner = slab->rows;
    job.beta = first > 0 ? 1 : 0;
    return multiply(job);
}

static status_t weights_times(void *context, size_t first, const matrix_t *slab) {
    gemm_t job = *(const gemm_t *)context;
    job.left = slab->values;
    job.out += first * job.cols;
    job.rows = slab->rows;
    return multiply(job);
}

static status_t check_lapack(lapack_int code) {
    if (code == LAPACK_WORK_MEMORY_ERROR)
        return FAIL(SYSTEM_ERROR, "out of memory for factoring the weights");
    return code == 0 ? OK
                     : FAIL(SYSTEM_ERROR, "LAPACK failed to factor the weights (%d)", (int)code);
}

typedef struct {
    const row_reader_t *weights;
    float unit; /* B is kept in units of the peak, where its squares fit f32 */
    size_t rank;
    float *basis, *projection; /* Q^T, rank x N, and B, rank x K */
    double captured;           /* |B|^2 */
    rng_t random;
} factorization_t;

static void factorization_free(factorization_t *state) {
    free(state->basis);
    free(state->projection);
}

static status_t factorization_create(const quant_source_t *from, size_t capacity,
                                     factorization_t *out) {
    TRY(blas_prepare());
    *out = (factorization_t){.weights = &from->weights, .unit = fmaxf(from->absmax, 0x1p-100f)};
    TRY(ALLOCATE(out->basis, capacity * from->weights.rows));
    return ALLOCATE(out->projection, capacity * from->weights.cols);
}

/* Row-major rows are column-major columns, so LAPACK's QR works on them in place. */
static status_t orthonormalize(float *rows, size_t count, size_t length) {
    float reflectors[LARGEST_BLOCK];
    const lapack_int m = (lapack_int)length, n = (lapack_int)count;
    SCOPED(blas_release) const blas_functions_t *blas = blas_acquire();
    TRY(check_lapack(blas->LAPACKE_sgeqrf(LAPACK_COL_MAJOR, m, n, rows, m, reflectors)));
    return check_lapack(blas->LAPACKE_sorgqr(LAPACK_COL_MAJOR, m, n, n, rows, m, reflectors));
}

/* Twice, because once leaves rounding noise that normalizing magnifies. */
static status_t separate_from_basis(const factorization_t *state, float *block, size_t count) {
    const size_t rows = state->weights->rows, rank = state->rank;
    AUTO_FREE float *overlap = NULL;
    TRY(ALLOCATE(overlap, count * rank));
    for (int pass = 0; pass < (rank ? 2 : 1); pass++) {
        TRY(multiply((gemm_t){block, state->basis, overlap, count, rows, rank, true, .alpha = 1}));
        TRY(multiply((gemm_t){overlap, state->basis, block, count, rank, rows, false, .alpha = -1,
                              .beta = 1}));
        TRY(orthonormalize(block, count, rows));
    }
    return OK;
}

/* Each power iteration turns the block further toward the largest singular directions left. */
static status_t add_block(factorization_t *state, size_t count, int power_iterations) {
    const size_t rows = state->weights->rows, cols = state->weights->cols;
    const float inverse = 1 / state->unit;
    float *left = state->basis + state->rank * rows,
          *right = state->projection + state->rank * cols;
    random_fill_gaussian(&state->random, right, count * cols);
    for (int pass = 0; pass <= power_iterations; pass++) {
        if (pass > 0)
            TRY(orthonormalize(right, count, cols));
        TRY(visit_slabs(state->weights, PIECE_COLUMNS, times_transpose,
                        (gemm_t){right, NULL, left, count, cols, rows, true, .alpha = inverse}));
        TRY(separate_from_basis(state, left, count));
        TRY(visit_slabs(state->weights, BLAS_TERMS, times_weights,
                        (gemm_t){left, NULL, right, count, rows, cols, false, .alpha = inverse}));
    }
    state->captured += dot_product(right, right, count * cols);
    state->rank += count;
    return OK;
}

/* B = U S V^T. As column-major, B is its own transpose, so U and V change places in the call.
 * V^T replaces B; `rotation` gets U, rank x rank. */
static status_t decompose(factorization_t *state, float *singular_values, float *rotation) {
    const lapack_int cols = (lapack_int)state->weights->cols, rank = (lapack_int)state->rank;
    SCOPED(blas_release) const blas_functions_t *blas = blas_acquire();
    return check_lapack(blas->LAPACKE_sgesdd(LAPACK_COL_MAJOR, 'O', cols, rank, state->projection,
                                             cols, singular_values, NULL, 1, rotation, rank));
}

static size_t full_rank(const quant_source_t *from) {
    return min_size(from->weights.rows, from->weights.cols);
}

/* Whether the sums in a product with a random direction stay within f32. */
static bool can_factor(const quant_source_t *from) {
    return sqrt(from->squared_norm) < 0x1p120;
}

static status_t find_least_rank(const quant_source_t *from, double budget, size_t largest_rank,
                                size_t *rank) {
    *rank = 0;
    if (!can_factor(from))
        return OK;
    const size_t capacity = min_size(largest_rank + OVERSAMPLING, full_rank(from));
    SCOPED(factorization_free) factorization_t state = {0};
    TRY(factorization_create(from, capacity, &state));
    const double energy = from->squared_norm / state.unit / state.unit;
    /* Products in f32 cannot tell a smaller remainder from none. */
    const double wanted = energy * (1 - fmax(budget * budget, 1e-6));
    while (state.rank == 0 || state.captured < wanted) {
        const size_t grown = min_size(max_size(state.rank, FIRST_BLOCK), LARGEST_BLOCK);
        const size_t count = min_size(grown, capacity - state.rank);
        const double before = state.captured;
        if (count == 0)
            return OK;
        TRY(add_block(&state, count, 1));
        /* No later direction captures more than this block's did on average. */
        const double rate = (state.captured - before) / (double)count;
        if (state.captured + rate * (double)(capacity - state.rank) < wanted)
            return OK;
    }
    if (state.rank < capacity)
        TRY(add_block(&state, min_size(OVERSAMPLING, capacity - state.rank), 1));

    AUTO_FREE float *values = NULL;
    TRY(ALLOCATE(values, state.rank * (state.rank + 1)));
    TRY(decompose(&state, values, values + state.rank));
    size_t needed = 0;
    for (double kept = 0; needed < state.rank && (needed == 0 || kept < wanted); needed++)
        kept += (double)values[needed] * values[needed];
    *rank = needed <= largest_rank ? needed : 0;
    return OK;
}

/* The factors' rows and columns are multiplied by those of `undoing`. */
static status_t factor(const quant_source_t *from, const scaled_view_t *undoing, encoded_t *out) {
    if (!can_factor(from))
        return FAIL(BAD_INPUT, "the weights are too large to factor in f32; scale them down");
    const size_t rank = out->format.inner_dim, rows = out->rows;
    const size_t width = min_size(rank + max_size(OVERSAMPLING, rank / 8), full_rank(from));
    SCOPED(factorization_free) factorization_t state = {0};
    TRY(factorization_create(from, width, &state));
    while (state.rank < width)
        TRY(add_block(&state, min_size(LARGEST_BLOCK, width - state.rank), 2));
    AUTO_FREE float *values = NULL;
    TRY(ALLOCATE(values, width * (width + 1)));
    TRY(decompose(&state, values, values + width));
    const row_reader_t right = {rank, out->cols, .values = state.projection};
    const scaled_view_t right_view = {&right, NULL, undoing->column_gains};
    const row_reader_t right_factor = scaled_view_rows(&right_view);
    TRY(round_to_wide_float(&right_factor, &out->parts[0]));

    /* W V, rather than Q U S, keeps the zero rows of W exactly zero. It takes the place of Q. */
    TRY(visit_slabs(
        &from->weights, BLAS_ROWS, weights_times,
        (gemm_t){NULL, right.values, state.basis, rows, out->cols, rank, true, .alpha = 1}));
    const row_reader_t left = {rows, rank, .values = state.basis};
    const scaled_view_t left_view = {&left, undoing->row_gains, NULL};
    const row_reader_t left_factor = scaled_view_rows(&left_view);
    return round_to_wide_float(&left_factor, &out->parts[1]);
}

/* An SVD spends its rank on the largest rows and columns. That of the balanced matrix serves all.
 */
typedef struct {
    float *gains; /* of the rows and then the columns, and then their inverses */
    scaled_view_t view, undoing;
    quant_source_t values;
} balanced_matrix_t;

static void balanced_matrix_free(balanced_matrix_t *balanced) {
    quant_source_free(&balanced->values);
    free(balanced->gains);
}

static status_t balanced_matrix_create(quant_source_t *from, balanced_matrix_t *out) {
    const size_t rows = from->weights.rows, count = rows + from->weights.cols;
    const balance_t *sizes;
    TRY(quant_source_balance(from, &sizes));
    TRY(ALLOCATE(out->gains, 2 * count));
    float *inverses = out->gains + count;
    balancing_gains(sizes, ROWS_AXIS, out->gains);
    balancing_gains(sizes, COLUMNS_AXIS, out->gains + rows);
    for (size_t i = 0; i < count; i++)
        inverses[i] = 1 / out->gains[i];
    out->view = (scaled_view_t){&from->weights, out->gains, out->gains + rows};
    out->undoing = (scaled_view_t){NULL, inverses, inverses + rows};
    const row_reader_t reader = scaled_view_rows(&out->view);
    return quant_source_open(&reader, NULL, &out->values);
}

status_t find_rank(quant_source_t *from, double budget, size_t largest_rank, size_t *rank) {
    TRY(find_least_rank(from, budget, largest_rank, rank));
    if (!*rank)
        return OK;
    SCOPED(balanced_matrix_free) balanced_matrix_t balanced = {0};
    size_t balanced_rank;
    TRY(balanced_matrix_create(from, &balanced));
    TRY(find_least_rank(&balanced.values, budget, largest_rank, &balanced_rank));
    *rank = balanced_rank ? max_size(*rank, balanced_rank) : 0;
    return OK;
}

status_t fit_low_rank(quant_source_t *from, encoded_t *out) {
    static const double min_excess = 1.1; /* over the whole's error, for a second SVD to pay */
    quantization_error_t plain_error, balanced_error;
    TRY(factor(from, &(scaled_view_t){0}, out));
    TRY(source_error(from, out, &plain_error));
    if (budgeted_error(&plain_error) <= min_excess * plain_error.frobenius)
        return OK;
    SCOPED(balanced_matrix_free) balanced_matrix_t balanced = {0};
    SCOPED(encoded_free) encoded_t rival = {0};
    TRY(balanced_matrix_create(from, &balanced));
    if (!can_factor(&balanced.values))
        return OK;
    TRY(quant_source_create_output(from, &out->format, &rival));
    TRY(factor(&balanced.values, &balanced.undoing, &rival));
    TRY(source_error(from, &rival, &balanced_error));
    if (budgeted_error(&balanced_error) < budgeted_error(&plain_error))
        encoded_move(&rival, out);
    return OK;
}
