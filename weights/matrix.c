/* Matrices and the reductions that everything else is built on. */
#include "weights/matrix.h"

#include <math.h>
#include <stddef.h>

#include "base/random.h"
#include "base/simd.h"

status_t matrix_create(size_t rows, size_t cols, matrix_t *out) {
    *out = (matrix_t){.rows = rows, .cols = cols};
    TRY(ALLOCATE(out->owned, saturating_product(rows, cols)));
    out->values = out->owned;
    return OK;
}

void matrix_free(matrix_t *matrix) {
    free(matrix->owned);
    *matrix = (matrix_t){0};
}

status_t matrix_copy(const matrix_t *original, matrix_t *out) {
    TRY(matrix_create(original->rows, original->cols, out));
    memcpy(out->owned, original->values, original->rows * original->cols * sizeof(float));
    return OK;
}

VECTORIZED void update_column_absmax(const matrix_t *matrix, float *absmax) {
    for (size_t row = 0; row < matrix->rows; row++) {
        const float *values = matrix_row(matrix, row);
        for (size_t col = 0; col < matrix->cols; col++)
            absmax[col] = fabsf(values[col]) > absmax[col] ? fabsf(values[col]) : absmax[col];
    }
}

VECTORIZED double dot_product(const float *a, const float *b, size_t count) {
    double_lanes_t sums[4] = {0};
    size_t i = 0;
    for (; i + 16 <= count; i += 16)
        for (size_t j = 0; j < 4; j++)
            sums[j] += lanes_load_f64(a + i + 4 * j, 4) * lanes_load_f64(b + i + 4 * j, 4);
    for (; i < count; i += 4)
        sums[0] += lanes_load_f64(a + i, count - i) * lanes_load_f64(b + i, count - i);
    return lanes_sum_f64((sums[0] + sums[1]) + (sums[2] + sums[3]));
}

/* dot_product() has four accumulators, each summing every fourth quad of K. To give the same bits,
 * rows are packed so that each accumulator's quads are contiguous, and an MR x NR microkernel runs
 * one accumulator at a time, in registers. W is blocked NC x KC, so that however large K is, the
 * block stays in the cache and X is read once for each NC rows of W. */
enum { QUAD = 4, ACCUMULATORS = 4, UNROLL_K = QUAD * ACCUMULATORS, MR = 2, NR = 4 };
enum { NC = 4 * NR, KC = 64 * UNROLL_K };

/* The tail of K all goes to the first accumulator, and zeros pad the others. */
static size_t accumulator_length(size_t cols) {
    return QUAD * (cols / UNROLL_K + divide_up(cols % UNROLL_K, QUAD));
}

INLINE void store_quad(double_lanes_t quad, double *address) {
    memcpy(address, &quad, sizeof quad);
}

INLINE double_lanes_t load_quad(const double *address) {
    double_lanes_t quad;
    memcpy(&quad, address, sizeof quad);
    return quad;
}

VECTORIZED static void widen_row(const float *values, size_t cols, double *out) {
    const size_t length = accumulator_length(cols);
    size_t col = 0;
    for (; col + UNROLL_K <= cols; col += UNROLL_K, out += QUAD)
        for (size_t accumulator = 0; accumulator < ACCUMULATORS; accumulator++)
            store_quad(lanes_load_f64(values + col + QUAD * accumulator, QUAD),
                       out + accumulator * length);
    for (; col < cols; col += QUAD, out += QUAD)
        store_quad(lanes_load_f64(values + col, cols - col), out);
}

status_t f64_rows_create(const matrix_t *matrix, f64_rows_t *out) {
    const size_t pitch = ACCUMULATORS * accumulator_length(matrix->cols);
    *out = (f64_rows_t){.rows = matrix->rows, .cols = matrix->cols};
    TRY(ALLOCATE(out->values, round_up(matrix->rows, MR) * pitch));
    for (size_t row = 0; row < matrix->rows; row++)
        widen_row(matrix_row(matrix, row), matrix->cols, out->values + row * pitch);
    return OK;
}

void f64_rows_free(f64_rows_t *rows) {
    free(rows->values);
    *rows = (f64_rows_t){0};
}

/* The accumulators of one output. */
typedef double partial_sums_t[ACCUMULATORS][QUAD];
typedef partial_sums_t block_sums_t[NC];

/* One accumulator's share of a K block, in several packed rows. */
typedef struct {
    const double *start;
    size_t pitch;
} strided_rows_t;

/* Accumulates MR rows of X, whose sums start at `out`, with NR rows of W from `first` on. */
INLINE void microkernel(strided_rows_t x, strided_rows_t w_block, size_t first, size_t length,
                        size_t accumulator, block_sums_t *out) {
    const double *weights = w_block.start + first * w_block.pitch;
    double_lanes_t sums[MR * NR];
#pragma GCC unroll 8
    for (size_t i = 0; i < COUNT_OF(sums); i++)
        sums[i] = load_quad(out[i % MR][first + i / MR][accumulator]);
    for (size_t k = 0; k < length; k += QUAD) {
#pragma GCC unroll 8
        for (size_t i = 0; i < COUNT_OF(sums); i++)
            sums[i] += load_quad(x.start + i % MR * x.pitch + k) *
                       load_quad(weights + i / MR * w_block.pitch + k);
    }
#pragma GCC unroll 8
    for (size_t i = 0; i < COUNT_OF(sums); i++)
        store_quad(sums[i], out[i % MR][first + i / MR][accumulator]);
}

/* `widened` has room for the block of W that begins at `col`. */
VECTORIZED static void add_k_block(const f64_rows_t *x, const matrix_t *w_block, size_t col,
                                   double *widened, block_sums_t *out) {
    const size_t width = min_size(KC, x->cols - col), length = accumulator_length(width);
    const size_t pitch = ACCUMULATORS * length, x_length = accumulator_length(x->cols);
    if (width % UNROLL_K)
        memset(widened, 0, NC * pitch * sizeof *widened);
    for (size_t j = 0; j < w_block->rows; j++)
        widen_row(matrix_row(w_block, j) + col, width, widened + j * pitch);
    for (size_t accumulator = 0; accumulator < ACCUMULATORS; accumulator++) {
        const strided_rows_t weights = {widened + accumulator * length, pitch};
        for (size_t i = 0; i < x->rows; i += MR) {
            const strided_rows_t inputs = {x->values + (i * ACCUMULATORS + accumulator) * x_length +
                                               col / ACCUMULATORS,
                                           ACCUMULATORS * x_length};
            for (size_t j = 0; j < w_block->rows; j += NR)
                microkernel(inputs, weights, j, length, accumulator, out + i);
        }
    }
}

INLINE double reduce_partial_sums(partial_sums_t partial_sums) {
    return lanes_sum_f64((load_quad(partial_sums[0]) + load_quad(partial_sums[1])) +
                         (load_quad(partial_sums[2]) + load_quad(partial_sums[3])));
}

status_t add_dot_products(const f64_rows_t *x, const matrix_t *weights, double *sums,
                          size_t stride) {
    const size_t x_rows = round_up(x->rows, MR);
    AUTO_FREE double *widened = NULL;
    AUTO_FREE block_sums_t *partial = NULL;
    /* A K block with a tail needs more room than a whole one. */
    TRY(ALLOCATE(widened, accumulator_length(min_size(KC - 1, x->cols)) * ACCUMULATORS * NC));
    TRY(ALLOCATE(partial, x_rows));
    for (size_t first = 0; first < weights->rows; first += NC) {
        const matrix_t w_block = {min_size(NC, weights->rows - first), x->cols,
                                  matrix_row(weights, first), NULL};
        memset(partial, 0, x_rows * sizeof *partial);
        for (size_t col = 0; col < x->cols; col += KC)
            add_k_block(x, &w_block, col, widened, partial);
        for (size_t i = 0; i < x->rows; i++)
            for (size_t j = 0; j < w_block.rows; j++)
                sums[i * stride + first + j] += reduce_partial_sums(partial[i][j]);
    }
    return OK;
}

VECTORIZED void value_range(const float *values, size_t count, float *min, float *max) {
    float_lanes_t low = lanes_broadcast(values[0]), high = low;
    size_t i = 0;
    for (; i + LANE_COUNT <= count; i += LANE_COUNT) {
        low = lanes_min(low, lanes_load(values + i, LANE_COUNT));
        high = lanes_max(high, lanes_load(values + i, LANE_COUNT));
    }
    for (; i < count; i++) {
        low = lanes_min(low, lanes_broadcast(values[i]));
        high = lanes_max(high, lanes_broadcast(values[i]));
    }
    *min = *max = values[0];
    for (int lane = 0; lane < LANE_COUNT; lane++) {
        *min = low[lane] < *min ? low[lane] : *min;
        *max = high[lane] > *max ? high[lane] : *max;
    }
}

float value_absmax(const float *values, size_t count) {
    float min, max;
    value_range(values, count, &min, &max);
    return fmaxf(-min, max);
}

int compare_floats(const void *a, const void *b) {
    const float left = *(const float *)a, right = *(const float *)b;
    return (left > right) - (left < right);
}

float sort_for_median(float *values, size_t count) {
    qsort(values, count, sizeof *values, compare_floats);
    return (values[(count - 1) / 2] + values[count / 2]) / 2;
}

/* Quickselect. Its pivots are random, so that no order of the values makes it slow. */
double select_nth(double *values, size_t count, size_t index) {
    rng_t rng = {1};
    const ptrdiff_t target = (ptrdiff_t)index;
    for (ptrdiff_t low = 0, high = (ptrdiff_t)count - 1; low < high;) {
        const double pivot = values[(size_t)low + random_below(&rng, (size_t)(high - low) + 1)];
        ptrdiff_t left = low, right = high;
        while (left <= right) {
            while (values[left] < pivot)
                left++;
            while (values[right] > pivot)
                right--;
            if (left <= right) {
                const double swapped = values[left];
                values[left++] = values[right];
                values[right--] = swapped;
            }
        }
        low = right < target ? left : low;
        high = target < left ? right : high;
    }
    return values[index];
}

double relative_error(double squared_error, double squared_norm) {
    return squared_error == 0 ? 0 : sqrt(squared_error / squared_norm);
}
