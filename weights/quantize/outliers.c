/* Ranks columns by their peaks, and tells the constant ones. */
#include "weights/quantize/outliers.h"

#include <math.h>
#include <pthread.h>
#include <string.h>

static const double outlier_factor = 6, constant_factor = 4;

typedef struct {
    float *peaks;
    pthread_mutex_t lock;
} peak_search_t;

static status_t raise_peaks(void *context, size_t first, const matrix_t *block) {
    (void)first;
    peak_search_t *job = context;
    AUTO_FREE float *own = NULL;
    TRY(ALLOCATE(own, block->cols));
    update_column_absmax(block, own);
    pthread_mutex_lock(&job->lock);
    update_column_absmax(&(matrix_t){1, block->cols, own, NULL}, job->peaks);
    pthread_mutex_unlock(&job->lock);
    return OK;
}

/* Goes by rows at even steps, and in order, so that the sums are the same everywhere. */
static status_t find_constant(const row_reader_t *weights, bool **is_constant, size_t *count) {
    enum { FEWEST_ROWS = 64, MAX_ROWS = 256, RARITY = 32 };
    const size_t cols = weights->cols, taken = min_size(weights->rows, MAX_ROWS);
    AUTO_FREE float *values = NULL;
    AUTO_FREE double *sums = NULL;
    AUTO_FREE double *squares = NULL;
    TRY(ALLOCATE(*is_constant, cols));
    TRY(ALLOCATE(values, cols));
    TRY(ALLOCATE(sums, cols));
    TRY(ALLOCATE(squares, cols));
    for (size_t i = 0; i < taken && taken >= FEWEST_ROWS; i++) {
        const size_t row = i * weights->rows / taken;
        TRY(rows_copy(weights, row, row + 1, values));
        for (size_t col = 0; col < cols; col++) {
            sums[col] += values[col];
            squares[col] += (double)values[col] * values[col];
        }
    }
    *count = 0;
    for (size_t col = 0; col < cols; col++) {
        const double mean = sums[col] / (double)taken;
        const double variance = squares[col] / (double)taken - mean * mean;
        (*is_constant)[col] = mean * mean > constant_factor * constant_factor * variance;
        *count += (*is_constant)[col];
    }
    if (*count * RARITY > cols) {
        *count = 0;
        memset(*is_constant, 0, cols * sizeof(bool));
    }
    return OK;
}

status_t count_constant_columns(const row_reader_t *weights, size_t *count) {
    AUTO_FREE bool *is_constant = NULL;
    return find_constant(weights, &is_constant, count);
}

/* Leaves as much room again after the peaks, for sort_after(). */
static status_t find_peaks(const row_reader_t *weights, float **peaks) {
    TRY(ALLOCATE(*peaks, 2 * weights->cols));
    return rows_for_each_block(weights, raise_peaks,
                               &(peak_search_t){*peaks, PTHREAD_MUTEX_INITIALIZER});
}

static status_t measure_columns(const row_reader_t *weights, const float *importance, float **peaks,
                                bool **is_constant) {
    TRY(find_peaks(weights, peaks));
    for (size_t col = 0; importance && col < weights->cols; col++)
        (*peaks)[col] *= sqrtf(importance[col]);
    return find_constant(weights, is_constant, &(size_t){0});
}

static const float *sort_after(float *peaks, size_t cols) {
    qsort(memcpy(peaks + cols, peaks, cols * sizeof(float)), cols, sizeof(float), compare_floats);
    return peaks + cols;
}

status_t summarize_outliers(const row_reader_t *weights, const float *importance,
                            outlier_summary_t *out) {
    AUTO_FREE float *peaks = NULL;
    AUTO_FREE bool *is_constant = NULL;
    TRY(measure_columns(weights, importance, &peaks, &is_constant));
    const float *sorted = sort_after(peaks, weights->cols);
    const double median = sorted[weights->cols / 2];
    *out = (outlier_summary_t){.ratio = median > 0 ? sorted[weights->cols - 1] / median : 0};
    for (size_t col = 0; col < weights->cols; col++) {
        const bool is_large = peaks[col] > outlier_factor * median;
        out->count += is_large;
        out->worth_keeping += is_large || is_constant[col];
    }
    return OK;
}

status_t limit_gains_by_absmax(const row_reader_t *weights, float *gains) {
    static const float max_peak_ratio = 3;
    AUTO_FREE float *peaks = NULL;
    TRY(find_peaks(weights, &peaks));
    for (size_t col = 0; col < weights->cols; col++)
        peaks[col] *= gains[col];
    const float *sorted = sort_after(peaks, weights->cols);
    size_t zeros = 0;
    while (zeros + 1 < weights->cols && sorted[zeros] == 0)
        zeros++;
    const float limit = max_peak_ratio * sorted[(zeros + weights->cols) / 2];
    for (size_t col = 0; col < weights->cols; col++)
        if (gains[col] > 1 && peaks[col] > limit)
            gains[col] = fmaxf(gains[col] * (limit / peaks[col]), 1);
    return OK;
}

status_t choose_outliers(const row_reader_t *weights, const float *importance, size_t count,
                         uint32_t *columns) {
    AUTO_FREE float *peaks = NULL;
    AUTO_FREE bool *is_constant = NULL;
    TRY(measure_columns(weights, importance, &peaks, &is_constant));
    for (size_t col = 0; col < weights->cols; col++)
        peaks[col] = is_constant[col] ? INFINITY : peaks[col];
    const float *largest = sort_after(peaks, weights->cols) + weights->cols - count;
    size_t ties = 0;
    while (ties < count && largest[ties] == largest[0])
        ties++;
    for (uint32_t col = 0; col < weights->cols; col++) {
        const bool takes_tie = peaks[col] == largest[0] && ties > 0;
        ties -= takes_tie;
        if (takes_tie || peaks[col] > largest[0])
            *columns++ = col;
    }
    return OK;
}
