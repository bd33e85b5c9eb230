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

status matrix_pick_rows(const matrix *from, const size_t *rows, size_t count, matrix *out) {
    TRY(matrix_create(count, from->cols, out));
    for (size_t i = 0; i < count; i++)
        memcpy(out->owned + i * from->cols, matrix_row(from, rows[i]), from->cols * sizeof(float));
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

double relative_error(double squared_error, double squared_norm) {
    return squared_error == 0 ? 0 : sqrt(squared_error / squared_norm);
}
