/* Sorts a few aligned runs of weights, from rows that are sampled by their norms. */
#include "probes/select/level_bound.h"

#include <math.h>
#include <string.h>

enum { RUNS = 9, MIN_RUN = 16, MAX_RUN = MIN_RUN << (BOUND_RUN_LENGTHS - 1) };

/* For so few values this is several times faster than qsort(). */
static void insertion_sort(double *values, size_t count) {
    for (size_t i = 1; i < count; i++) {
        const double value = values[i];
        size_t j = i;
        for (; j > 0 && values[j - 1] > value; j--)
            values[j] = values[j - 1];
        values[j] = value;
    }
}

/* The least mean squared error of the run at each width. */
static void bound_run(const float *run, size_t length, double errors[BOUND_WIDTHS]) {
    double values[MAX_RUN];
    for (size_t i = 0; i < length; i++)
        values[i] = run[i];
    insertion_sort(values, length);
    /* Every other value makes a chain of its own, with wider gaps, which is tighter for long runs.
     */
    const size_t chains = length == MAX_RUN ? 2 : 1;
    for (size_t i = 0; i + chains < length; i++)
        values[i] = values[i + chains] - values[i];
    insertion_sort(values, length - chains);
    for (size_t width = 0; width < BOUND_WIDTHS; width++) {
        errors[width] = 0;
        for (size_t i = 0; i + (2 * chains << width) < length; i++)
            errors[width] += values[i] * values[i] / 2 / (double)length;
    }
}

status_t level_bounds_measure(const quant_source_t *source, level_bounds_t *out) {
    *out = (level_bounds_t){0};
    const size_t cols = source->weights.cols;
    if (source->squared_norm == 0)
        return OK;
    SCOPED(matrix_free) matrix_t rows = {0};
    TRY(matrix_create(RUNS, cols, &rows));
    TRY(quant_source_sample_rows(source, &rows));
    for (size_t i = 0, length = MIN_RUN; length <= min_size(cols, MAX_RUN); i++, length *= 2) {
        double relative[BOUND_WIDTHS][RUNS], errors[BOUND_WIDTHS];
        for (size_t run = 0; run < RUNS; run++) {
            const float *row = matrix_row(&rows, run);
            const double mean_square = dot_product(row, row, cols) / (double)cols;
            bound_run(row + cols / length * run / RUNS * length, length, errors);
            for (size_t width = 0; width < BOUND_WIDTHS; width++)
                relative[width][run] = relative_error(errors[width], mean_square);
        }
        for (size_t width = 0; width < BOUND_WIDTHS; width++)
            out->errors[i][width] = select_nth(relative[width], RUNS, RUNS / 2);
    }
    return OK;
}

double level_bound(const level_bounds_t *bounds, const format_t *format) {
    const encoding_t *base = &format->base;
    if (format->structure == STRUCTURE_LOW_RANK || base->column_scaled)
        return 0;
    /* Pruned weights and outliers have values of their own, which one more bit allows for. */
    const bool has_more_values = base->sparse || format->inner_dim;
    const unsigned bits = base->bits + has_more_values;
    double bound = 0;
    for (size_t i = 0; i < BOUND_RUN_LENGTHS && bits <= BOUND_WIDTHS; i++)
        if (base->group % ((size_t)MIN_RUN << i) == 0)
            bound = fmax(bound, bounds->errors[i][bits - 1]);
    return bound;
}
