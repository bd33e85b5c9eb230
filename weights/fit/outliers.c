/* Ranks columns by their peaks. */
#include "weights/fit/outliers.h"

#include <math.h>
#include <pthread.h>
#include <string.h>

static const double outlier_factor = 6;

typedef struct {
    float *peaks;
    pthread_mutex_t lock;
} peak_search;

static status raise_peaks(void *context, size_t first, const matrix *block) {
    (void)first;
    peak_search *job = context;
    AUTO_FREE float *own = NULL;
    TRY(ALLOCATE(own, block->cols));
    matrix_raise_peaks(block, own);
    pthread_mutex_lock(&job->lock);
    matrix_raise_peaks(&(matrix){1, block->cols, own, NULL}, job->peaks);
    pthread_mutex_unlock(&job->lock);
    return OK;
}

/* Gives the columns' peaks, followed by the same in rising order. */
static status rank_peaks(const row_reader *weights, const float *importance, float **peaks) {
    const size_t cols = weights->cols;
    TRY(ALLOCATE(*peaks, 2 * cols));
    TRY(rows_visit(weights, raise_peaks, &(peak_search){*peaks, PTHREAD_MUTEX_INITIALIZER}));
    for (size_t col = 0; importance && col < cols; col++)
        (*peaks)[col] *= sqrtf(importance[col]);
    qsort(memcpy(*peaks + cols, *peaks, cols * sizeof(float)), cols, sizeof(float), compare_floats);
    return OK;
}

status summarize_outliers(const row_reader *weights, const float *importance,
                          outlier_summary *out) {
    AUTO_FREE float *peaks = NULL;
    TRY(rank_peaks(weights, importance, &peaks));
    const float *sorted = peaks + weights->cols;
    const double median = sorted[weights->cols / 2];
    *out = (outlier_summary){.ratio = median > 0 ? sorted[weights->cols - 1] / median : 0};
    for (size_t col = 0; col < weights->cols; col++)
        out->count += peaks[col] > outlier_factor * median;
    return OK;
}

status largest_columns(const row_reader *weights, const float *importance, size_t count,
                       uint32_t *columns) {
    AUTO_FREE float *peaks = NULL;
    TRY(rank_peaks(weights, importance, &peaks));
    const float *largest = peaks + 2 * weights->cols - count;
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
