/* Finds outlier columns: the input channels that are worth keeping in high precision. */
#ifndef WEIGHTS_QUANTIZE_OUTLIERS_H
#define WEIGHTS_QUANTIZE_OUTLIERS_H

#include "weights/quantize/source.h"

/* A column is constant if its mean is over 4 times its standard deviation, and few others' are. It
 * adds nearly the same to every output, which a softmax ignores, so nothing in training keeps its
 * input small. In GPT-2's head such inputs are 600 times the median, and magnify any rounding. */
status_t count_constant_columns(const row_reader_t *weights, size_t *count);

typedef struct {
    size_t count;         /* columns whose absmax is more than 6 times the median column's */
    double ratio;         /* the largest absmax over the median; 0 if that is 0 */
    size_t worth_keeping; /* those columns and the constant ones */
} outlier_summary_t;

/* `column_absmax` is from rows_column_absmax(). With `importance`, each is weighted by its
 * activations' magnitude. */
status_t summarize_outliers(const row_reader_t *weights, const float *column_absmax,
                            const float *importance, outlier_summary_t *out);
/* The same with the source's own absmax and importance. */
status_t summarize_source_outliers(quant_source_t *source, outlier_summary_t *out);

/* How many columns to keep apart where +outliers was asked for, even if none stands out. */
static inline size_t required_outlier_columns(const outlier_summary_t *summary, size_t cols) {
    enum { COLUMNS_PER_OUTLIER = 128 };
    return summary->worth_keeping ? summary->worth_keeping : divide_up(cols, COLUMNS_PER_OUTLIER);
}

/* Lowers each gain above 1 that would make its column an outlier. */
status_t limit_gains_by_absmax(quant_source_t *source, float *gains);

/* `count` columns, in column order: the constant ones, and then those with the largest absmax. */
status_t choose_outliers(quant_source_t *source, size_t count, uint32_t *columns);

#endif
