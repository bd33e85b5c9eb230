/* Ranks columns by their absmax, and detects constant ones. */
#include "weights/quantize/outliers.h"

#include <math.h>
#include <string.h>

static const double outlier_factor = 6, constant_factor = 4;

/* Samples evenly spaced rows, on one thread, so that the sums are reproducible. */
static status_t find_constant_columns(const row_reader_t *weights, bool **is_constant,
                                      size_t *count) {
    enum { MIN_ROWS = 64, MAX_ROWS = 256, MIN_COLUMNS_PER_CONSTANT = 32 };
    const size_t cols = weights->cols, sample_rows = min_size(weights->rows, MAX_ROWS);
    AUTO_FREE float *values = NULL;
    AUTO_FREE double *sums = NULL;
    AUTO_FREE double *squares = NULL;
    TRY(ALLOCATE(*is_constant, cols));
    TRY(ALLOCATE(values, cols));
    TRY(ALLOCATE(sums, cols));
    TRY(ALLOCATE(squares, cols));
    for (size_t i = 0; i < sample_rows && sample_rows >= MIN_ROWS; i++) {
        const size_t row = i * weights->rows / sample_rows;
        TRY(rows_copy(weights, row, row + 1, values));
        for (size_t col = 0; col < cols; col++) {
            sums[col] += values[col];
            squares[col] += (double)values[col] * values[col];
        }
    }
    *count = 0;
    for (size_t col = 0; col < cols; col++) {
        const double mean = sums[col] / (double)sample_rows;
        const double variance = squares[col] / (double)sample_rows - mean * mean;
        (*is_constant)[col] = mean * mean > constant_factor * constant_factor * variance;
        *count += (*is_constant)[col];
    }
    if (*count * MIN_COLUMNS_PER_CONSTANT > cols) {
        *count = 0;
        memset(*is_constant, 0, cols * sizeof(bool));
    }
    return OK;
}

status_t count_constant_columns(const row_reader_t *weights, size_t *count) {
    AUTO_FREE bool *is_constant = NULL;
    return find_constant_columns(weights, &is_constant, count);
}

/* A copy of `column_absmax`, with as much room again after it for sort_copy(). */
static status_t copy_absmax(const float *column_absmax, size_t cols, float **absmax) {
    TRY(ALLOCATE(*absmax, 2 * cols));
    memcpy(*absmax, column_absmax, cols * sizeof(float));
    return OK;
}

static status_t measure_columns(const row_reader_t *weights, const float *column_absmax,
                                const float *importance, float **absmax, bool **is_constant) {
    TRY(copy_absmax(column_absmax, weights->cols, absmax));
    for (size_t col = 0; importance && col < weights->cols; col++)
        (*absmax)[col] *= sqrtf(importance[col]);
    return find_constant_columns(weights, is_constant, &(size_t){0});
}

static const float *sort_copy(float *absmax, size_t cols) {
    qsort(memcpy(absmax + cols, absmax, cols * sizeof(float)), cols, sizeof(float), compare_floats);
    return absmax + cols;
}

status_t summarize_outliers(const row_reader_t *weights, const float *column_absmax,
                            const float *importance, outlier_summary_t *out) {
    AUTO_FREE float *absmax = NULL;
    AUTO_FREE bool *is_constant = NULL;
    TRY(measure_columns(weights, column_absmax, importance, &absmax, &is_constant));
    const float *sorted = sort_copy(absmax, weights->cols);
    const double median = sorted[weights->cols / 2];
    *out = (outlier_summary_t){.ratio = median > 0 ? sorted[weights->cols - 1] / median : 0};
    for (size_t col = 0; col < weights->cols; col++) {
        const bool is_large = absmax[col] > outlier_factor * median;
        out->count += is_large;
        out->worth_keeping += is_large || is_constant[col];
    }
    return OK;
}

status_t summarize_source_outliers(quant_source_t *source, outlier_summary_t *out) {
    const float *column_absmax;
    TRY(quant_source_column_absmax(source, &column_absmax));
    return summarize_outliers(&source->weights, column_absmax, source->importance, out);
}

status_t limit_gains_by_absmax(quant_source_t *source, float *gains) {
    static const float max_absmax_ratio = 3;
    const row_reader_t *weights = &source->weights;
    const float *column_absmax;
    TRY(quant_source_column_absmax(source, &column_absmax));
    AUTO_FREE float *absmax = NULL;
    TRY(copy_absmax(column_absmax, weights->cols, &absmax));
    for (size_t col = 0; col < weights->cols; col++)
        absmax[col] *= gains[col];
    const float *sorted = sort_copy(absmax, weights->cols);
    size_t zeros = 0;
    while (zeros + 1 < weights->cols && sorted[zeros] == 0)
        zeros++;
    const float limit = max_absmax_ratio * sorted[(zeros + weights->cols) / 2];
    for (size_t col = 0; col < weights->cols; col++)
        if (gains[col] > 1 && absmax[col] > limit)
            gains[col] = fmaxf(gains[col] * (limit / absmax[col]), 1);
    return OK;
}

status_t choose_outliers(quant_source_t *source, size_t count, uint32_t *columns) {
    const row_reader_t *weights = &source->weights;
    const float *column_absmax;
    TRY(quant_source_column_absmax(source, &column_absmax));
    AUTO_FREE float *absmax = NULL;
    AUTO_FREE bool *is_constant = NULL;
    TRY(measure_columns(weights, column_absmax, source->importance, &absmax, &is_constant));
    for (size_t col = 0; col < weights->cols; col++)
        absmax[col] = is_constant[col] ? INFINITY : absmax[col];
    const float *largest = sort_copy(absmax, weights->cols) + weights->cols - count;
    size_t ties = 0;
    while (ties < count && largest[ties] == largest[0])
        ties++;
    for (uint32_t col = 0; col < weights->cols; col++) {
        const bool takes_tie = absmax[col] == largest[0] && ties > 0;
        ties -= takes_tie;
        if (takes_tie || absmax[col] > largest[0])
            *columns++ = col;
    }
    return OK;
}
