/* Matrices and the reductions that everything else is built on. */
#include "weights/matrix.h"

#include <math.h>

#include "base/lanes.h"

status matrix_create(size_t rows, size_t cols, matrix *out) {
    *out = (matrix){.rows = rows, .cols = cols};
    TRY(ALLOCATE(out->owned, saturating_product(rows, cols)));
    out->values = out->owned;
    return OK;
}

void matrix_free(matrix *subject) {
    free(subject->owned);
    *subject = (matrix){0};
}

status matrix_copy(const matrix *from, matrix *out) {
    TRY(matrix_create(from->rows, from->cols, out));
    memcpy(out->owned, from->values, from->rows * from->cols * sizeof(float));
    return OK;
}

VECTORIZED void matrix_raise_peaks(const matrix *subject, float *peaks) {
    for (size_t row = 0; row < subject->rows; row++) {
        const float *values = matrix_row(subject, row);
        for (size_t col = 0; col < subject->cols; col++)
            peaks[col] = fabsf(values[col]) > peaks[col] ? fabsf(values[col]) : peaks[col];
    }
}

VECTORIZED double dot_product(const float *a, const float *b, size_t count) {
    double_lanes sums[4] = {0};
    size_t i = 0;
    for (; i + 16 <= count; i += 16)
        for (size_t j = 0; j < 4; j++)
            sums[j] += lanes_load_wide(a + i + 4 * j, 4) * lanes_load_wide(b + i + 4 * j, 4);
    for (; i < count; i += 4)
        sums[0] += lanes_load_wide(a + i, count - i) * lanes_load_wide(b + i, count - i);
    return lanes_sum_wide((sums[0] + sums[1]) + (sums[2] + sums[3]));
}

/* dot_product() keeps four chains of sums, each of every fourth quad of columns. Here each chain's
 * quads are stored together, and a tile of rows runs one chain at a time, so that its sums stay in
 * registers and its weights in the first-level cache. */
enum { QUAD = 4, CHAINS = 4, RUN = QUAD * CHAINS, X_TILE = 2, W_TILE = 4 };

/* Columns after the last whole run all join the first chain, and zeros fill the others. */
static size_t chain_length(size_t cols) {
    return QUAD * (cols / RUN + divide_up(cols % RUN, QUAD));
}

INLINE void store_quad(double_lanes quad, double *place) {
    memcpy(place, &quad, sizeof quad);
}

INLINE double_lanes load_quad(const double *place) {
    double_lanes quad;
    memcpy(&quad, place, sizeof quad);
    return quad;
}

VECTORIZED static void widen_row(const float *values, size_t cols, double *out) {
    const size_t length = chain_length(cols);
    size_t col = 0;
    for (; col + RUN <= cols; col += RUN, out += QUAD)
        for (size_t chain = 0; chain < CHAINS; chain++)
            store_quad(lanes_load_wide(values + col + QUAD * chain, QUAD), out + chain * length);
    for (; col < cols; col += QUAD, out += QUAD)
        store_quad(lanes_load_wide(values + col, cols - col), out);
}

status wide_rows_create(const matrix *from, wide_rows *out) {
    const size_t pitch = CHAINS * chain_length(from->cols);
    *out = (wide_rows){.rows = from->rows, .cols = from->cols};
    TRY(ALLOCATE(out->values, round_up(from->rows, X_TILE) * pitch));
    for (size_t row = 0; row < from->rows; row++)
        widen_row(matrix_row(from, row), from->cols, out->values + row * pitch);
    return OK;
}

void wide_rows_free(wide_rows *subject) {
    free(subject->values);
    *subject = (wide_rows){0};
}

/* What one row of X and a tile of weights sum to. */
typedef double partial_sums[W_TILE][CHAINS][QUAD];

/* `x` and `weights` point at the chain in the first row of their tiles. */
VECTORIZED static void run_chain(const double *x, const double *weights, size_t length,
                                 size_t chain, partial_sums *out) {
    const size_t pitch = CHAINS * length;
    double_lanes sums[X_TILE][W_TILE] = {0};
    for (size_t at = 0; at < length; at += QUAD) {
#pragma GCC unroll 8
        for (size_t k = 0; k < (size_t)X_TILE * W_TILE; k++) {
            const size_t i = k % X_TILE, j = k / X_TILE;
            sums[i][j] += load_quad(x + i * pitch + at) * load_quad(weights + j * pitch + at);
        }
    }
#pragma GCC unroll 8
    for (size_t k = 0; k < (size_t)X_TILE * W_TILE; k++)
        store_quad(sums[k % X_TILE][k / X_TILE], out[k % X_TILE][k / X_TILE][chain]);
}

INLINE double total(double chains[CHAINS][QUAD]) {
    return lanes_sum_wide((load_quad(chains[0]) + load_quad(chains[1])) +
                          (load_quad(chains[2]) + load_quad(chains[3])));
}

status add_dot_products(const wide_rows *x, const matrix *weights, double *sums, size_t stride) {
    const size_t length = chain_length(x->cols), pitch = CHAINS * length;
    AUTO_FREE double *tile = NULL;
    AUTO_FREE partial_sums *partial = NULL;
    TRY(ALLOCATE(tile, W_TILE * pitch));
    TRY(ALLOCATE(partial, round_up(x->rows, X_TILE)));
    for (size_t first = 0; first < weights->rows; first += W_TILE) {
        const size_t count = min_size(W_TILE, weights->rows - first);
        for (size_t j = 0; j < count; j++)
            widen_row(matrix_row(weights, first + j), x->cols, tile + j * pitch);
        for (size_t chain = 0; chain < CHAINS; chain++)
            for (size_t i = 0; i < x->rows; i += X_TILE)
                run_chain(x->values + i * pitch + chain * length, tile + chain * length, length,
                          chain, partial + i);
        for (size_t i = 0; i < x->rows; i++)
            for (size_t j = 0; j < count; j++)
                sums[i * stride + first + j] += total(partial[i][j]);
    }
    return OK;
}

VECTORIZED void value_range(const float *values, size_t count, float *least, float *greatest) {
    float_lanes low = lanes_of(values[0]), high = low;
    size_t i = 0;
    for (; i + LANE_COUNT <= count; i += LANE_COUNT) {
        low = lanes_min(low, lanes_load(values + i, LANE_COUNT));
        high = lanes_max(high, lanes_load(values + i, LANE_COUNT));
    }
    for (; i < count; i++) {
        low = lanes_min(low, lanes_of(values[i]));
        high = lanes_max(high, lanes_of(values[i]));
    }
    *least = *greatest = values[0];
    for (int lane = 0; lane < LANE_COUNT; lane++) {
        *least = low[lane] < *least ? low[lane] : *least;
        *greatest = high[lane] > *greatest ? high[lane] : *greatest;
    }
}

float value_peak(const float *values, size_t count) {
    float least, greatest;
    value_range(values, count, &least, &greatest);
    return fmaxf(-least, greatest);
}

int compare_floats(const void *a, const void *b) {
    const float left = *(const float *)a, right = *(const float *)b;
    return (left > right) - (left < right);
}

float sort_for_median(float *values, size_t count) {
    qsort(values, count, sizeof *values, compare_floats);
    return (values[(count - 1) / 2] + values[count / 2]) / 2;
}

double relative_error(double squared_error, double squared_norm) {
    return squared_error == 0 ? 0 : sqrt(squared_error / squared_norm);
}
