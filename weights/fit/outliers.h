/* Finds the columns that are far larger than the rest. */
#ifndef WEIGHTS_FIT_OUTLIERS_H
#define WEIGHTS_FIT_OUTLIERS_H

#include "weights/rows.h"

typedef struct {
    size_t count; /* columns whose peak is more than 6 times the median column's */
    double ratio; /* the largest peak over the median one; 0 if that is 0 */
} outlier_summary;

/* With `importance`, a column's peak is weighted by its activations' magnitude. */
status summarize_outliers(const row_reader *weights, const float *importance, outlier_summary *out);

/* The `count` columns with the largest peaks, in column order. */
status largest_columns(const row_reader *weights, const float *importance, size_t count,
                       uint32_t *columns);

#endif
