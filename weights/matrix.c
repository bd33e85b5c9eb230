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

void matrix_free(matrix_t *subject) {
    free(subject->owned);
    *subject = (matrix_t){0};
}

status_t matrix_copy(const matrix_t *from, matrix_t *out) {
    TRY(matrix_create(from->rows, from->cols, out));
    memcpy(out->owned, from->values, from->rows * from->cols * sizeof(float));
    return OK;
}

VECTORIZED void update_column_absmax(const matrix_t *subject, float *peaks) {
    for (size_t row = 0; row < subject->rows; row++) {
        const float *values = matrix_row(subject, row);
        for (size_t col = 0; col < subject->cols; col++)
            peaks[col] = fabsf(values[col]) > peaks[col] ? fabsf(values[col]) : peaks[col];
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

/* dot_product() keeps four chains of sums, each of every fourth quad of columns. Here each chain's
 * quads are stored together, and a tile of rows runs one chain at a time, so that its sums stay in
 * registers. A band of weights meets X a slab of columns at a time, so that however long the rows
 * are, the weights stay in the cache and X is read once for the band. */
enum { QUAD = 4, CHAINS = 4, RUN = QUAD * CHAINS, X_TILE = 2, W_TILE = 4 };
enum { BAND_ROWS = 4 * W_TILE, SLAB_COLS = 64 * RUN };

/* Columns after the last whole run all join the first chain, and zeros fill the others. */
static size_t chain_length(size_t cols) {
    return QUAD * (cols / RUN + divide_up(cols % RUN, QUAD));
}

INLINE void store_quad(double_lanes_t quad, double *place) {
    memcpy(place, &quad, sizeof quad);
}

INLINE double_lanes_t load_quad(const double *place) {
    double_lanes_t quad;
    memcpy(&quad, place, sizeof quad);
    return quad;
}

VECTORIZED static void widen_row(const float *values, size_t cols, double *out) {
    const size_t length = chain_length(cols);
    size_t col = 0;
    for (; col + RUN <= cols; col += RUN, out += QUAD)
        for (size_t chain = 0; chain < CHAINS; chain++)
            store_quad(lanes_load_f64(values + col + QUAD * chain, QUAD), out + chain * length);
    for (; col < cols; col += QUAD, out += QUAD)
        store_quad(lanes_load_f64(values + col, cols - col), out);
}

status_t f64_rows_create(const matrix_t *from, f64_rows_t *out) {
    const size_t pitch = CHAINS * chain_length(from->cols);
    *out = (f64_rows_t){.rows = from->rows, .cols = from->cols};
    TRY(ALLOCATE(out->values, round_up(from->rows, X_TILE) * pitch));
    for (size_t row = 0; row < from->rows; row++)
        widen_row(matrix_row(from, row), from->cols, out->values + row * pitch);
    return OK;
}

void f64_rows_free(f64_rows_t *subject) {
    free(subject->values);
    *subject = (f64_rows_t){0};
}

/* What one row of X and one of the weights sum to so far. */
typedef double chain_sums_t[CHAINS][QUAD];
typedef chain_sums_t band_sums_t[BAND_ROWS];

/* One chain of a slab of some rows. */
typedef struct {
    const double *start;
    size_t pitch;
} strand_t;

/* Adds to the sums of a tile of X's rows, from `out` on, with the band's from `first` on. */
INLINE void run_tile(strand_t x, strand_t band, size_t first, size_t length, size_t chain,
                     band_sums_t *out) {
    const double *weights = band.start + first * band.pitch;
    double_lanes_t sums[X_TILE * W_TILE];
#pragma GCC unroll 8
    for (size_t k = 0; k < COUNT_OF(sums); k++)
        sums[k] = load_quad(out[k % X_TILE][first + k / X_TILE][chain]);
    for (size_t at = 0; at < length; at += QUAD) {
#pragma GCC unroll 8
        for (size_t k = 0; k < COUNT_OF(sums); k++)
            sums[k] += load_quad(x.start + k % X_TILE * x.pitch + at) *
                       load_quad(weights + k / X_TILE * band.pitch + at);
    }
#pragma GCC unroll 8
    for (size_t k = 0; k < COUNT_OF(sums); k++)
        store_quad(sums[k], out[k % X_TILE][first + k / X_TILE][chain]);
}

/* `widened` has room for the band's slab that begins at `col`. */
VECTORIZED static void add_slab(const f64_rows_t *x, const matrix_t *band, size_t col,
                                double *widened, band_sums_t *out) {
    const size_t width = min_size(SLAB_COLS, x->cols - col), length = chain_length(width);
    const size_t pitch = CHAINS * length, x_length = chain_length(x->cols);
    if (width % RUN)
        memset(widened, 0, BAND_ROWS * pitch * sizeof *widened);
    for (size_t j = 0; j < band->rows; j++)
        widen_row(matrix_row(band, j) + col, width, widened + j * pitch);
    for (size_t chain = 0; chain < CHAINS; chain++) {
        const strand_t weights = {widened + chain * length, pitch};
        for (size_t i = 0; i < x->rows; i += X_TILE) {
            const strand_t inputs = {x->values + (i * CHAINS + chain) * x_length + col / CHAINS,
                                     CHAINS * x_length};
            for (size_t j = 0; j < band->rows; j += W_TILE)
                run_tile(inputs, weights, j, length, chain, out + i);
        }
    }
}

INLINE double total(chain_sums_t chains) {
    return lanes_sum_f64((load_quad(chains[0]) + load_quad(chains[1])) +
                         (load_quad(chains[2]) + load_quad(chains[3])));
}

status_t add_dot_products(const f64_rows_t *x, const matrix_t *weights, double *sums,
                          size_t stride) {
    const size_t x_rows = round_up(x->rows, X_TILE);
    AUTO_FREE double *widened = NULL;
    AUTO_FREE band_sums_t *partial = NULL;
    /* A slab that ends in a part of a run has longer chains than a whole one. */
    TRY(ALLOCATE(widened, chain_length(min_size(SLAB_COLS - 1, x->cols)) * CHAINS * BAND_ROWS));
    TRY(ALLOCATE(partial, x_rows));
    for (size_t first = 0; first < weights->rows; first += BAND_ROWS) {
        const matrix_t band = {min_size(BAND_ROWS, weights->rows - first), x->cols,
                               matrix_row(weights, first), NULL};
        memset(partial, 0, x_rows * sizeof *partial);
        for (size_t col = 0; col < x->cols; col += SLAB_COLS)
            add_slab(x, &band, col, widened, partial);
        for (size_t i = 0; i < x->rows; i++)
            for (size_t j = 0; j < band.rows; j++)
                sums[i * stride + first + j] += total(partial[i][j]);
    }
    return OK;
}

VECTORIZED void value_range(const float *values, size_t count, float *least, float *greatest) {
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
    *least = *greatest = values[0];
    for (int lane = 0; lane < LANE_COUNT; lane++) {
        *least = low[lane] < *least ? low[lane] : *least;
        *greatest = high[lane] > *greatest ? high[lane] : *greatest;
    }
}

float value_absmax(const float *values, size_t count) {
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

/* Hoare's selection. Its pivots are random, so that no order of the values makes it slow. */
double select_nth(double *values, size_t count, size_t rank) {
    rng_t random = {1};
    const ptrdiff_t wanted = (ptrdiff_t)rank;
    for (ptrdiff_t low = 0, high = (ptrdiff_t)count - 1; low < high;) {
        const double pivot = values[(size_t)low + random_below(&random, (size_t)(high - low) + 1)];
        ptrdiff_t left = low, right = high;
        while (left <= right) {
            while (values[left] < pivot)
                left++;
            while (values[right] > pivot)
                right--;
            if (left <= right) {
                const double held = values[left];
                values[left++] = values[right];
                values[right--] = held;
            }
        }
        low = right < wanted ? left : low;
        high = wanted < left ? right : high;
    }
    return values[rank];
}

double relative_error(double squared_error, double squared_norm) {
    return squared_error == 0 ? 0 : sqrt(squared_error / squared_norm);
}
