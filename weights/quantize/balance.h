/* The norms of a matrix's rows and columns, and the gains that would equalize them (Sinkhorn
 * balancing). A "line" is a row or a column.
 *
 * A few large columns make up nearly all of every row's norm, and hide the error in the rest of the
 * row; large rows do the same to columns. So each line's norm is kept in two views: as stored, and
 * with the other axis balanced. */
#ifndef WEIGHTS_QUANTIZE_BALANCE_H
#define WEIGHTS_QUANTIZE_BALANCE_H

#include "weights/row_reader.h"

typedef enum { ROWS_AXIS, COLUMNS_AXIS, AXIS_COUNT } matrix_axis_t;
typedef enum { AS_STORED, BALANCED, VIEW_COUNT } matrix_view_t;

/* The squared norm of each row and each column, in each view. */
typedef struct {
    double *of[AXIS_COUNT][VIEW_COUNT];
} squared_norms_t;

/* Thresholds on the squared norms of the rows, or of the columns, in one view. */
typedef struct {
    double median;     /* of those that are not 0; or 0 */
    double negligible; /* lines up to this are negligible */
    /* A norm of only a few values can be small by chance. Lines from this up to the median have
     * their error taken relative to the median. */
    double chance_floor;
} norm_thresholds_t;

typedef struct {
    size_t counts[AXIS_COUNT];
    double *squared_gains[AXIS_COUNT]; /* of the gains that balance the matrix */
    squared_norms_t squared_norms;
    norm_thresholds_t thresholds[AXIS_COUNT][VIEW_COUNT];
} balance_t;

status_t balance_create(const row_reader_t *values, balance_t *out);
/* For a sample of rows, which is too few to estimate column norms: it takes the parent's column
 * gains. */
status_t balance_create_for_sample(const row_reader_t *sample, const balance_t *parent,
                                   balance_t *out);
void balance_free(balance_t *balance);

/* Measures another matrix of the same shape, such as the quantization errors, under `balance`'s
 * gains. */
status_t squared_norms_measure(const row_reader_t *values, const balance_t *balance,
                               squared_norms_t *out);
void squared_norms_free(squared_norms_t *squared_norms);

bool line_is_negligible(const balance_t *balance, matrix_axis_t axis, matrix_view_t view,
                        size_t line);

/* The denominator of a line's relative error: its own squared norm, but at least the median's if
 * the line is negligible or may be small by chance. */
double reference_squared_norm(const balance_t *balance, matrix_axis_t axis, matrix_view_t view,
                              size_t line);

/* The gain for each line that brings it to the norm of the median line. */
void balancing_gains(const balance_t *balance, matrix_axis_t axis, float *gains);

/* The ratio of the largest of those gains to the smallest. */
double imbalance(const balance_t *balance, matrix_axis_t axis);

#endif
