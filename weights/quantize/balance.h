/* The sizes of a matrix's rows and columns, and the factors that would make them alike.
 *
 * A few large columns make up nearly all of every row's norm, and hide whatever happens to the
 * rest of it; large rows do the same to columns. So each row and column has two sizes: as it
 * stands, and with the lines that cross it balanced. */
#ifndef WEIGHTS_QUANTIZE_BALANCE_H
#define WEIGHTS_QUANTIZE_BALANCE_H

#include "weights/row_reader.h"

typedef enum { ROWS_AXIS, COLUMNS_AXIS, AXIS_COUNT } matrix_axis_t;
typedef enum { AS_STORED, BALANCED, VIEW_COUNT } matrix_view_t;

/* The squared norm of each row and each column, in each view. */
typedef struct {
    double *of[AXIS_COUNT][VIEW_COUNT];
} squared_norms_t;

/* What the rows, or the columns, are like in one view. */
typedef struct {
    double median;       /* of the energies that are not 0; or 0 */
    double negligible;   /* energies up to this are */
    double chance_floor; /* those from this to the median may be small by chance */
} norm_thresholds_t;

typedef struct {
    size_t counts[AXIS_COUNT];
    double *squared_gains[AXIS_COUNT]; /* the squares of the factors that balance the matrix */
    squared_norms_t squared_norms;
    norm_thresholds_t thresholds[AXIS_COUNT][VIEW_COUNT];
} balance_t;

status_t balance_create(const row_reader_t *values, balance_t *out);
/* For some rows of a matrix, too few to tell the sizes of its columns: those keep their weights. */
status_t balance_create_for_sample(const row_reader_t *sample, const balance_t *whole,
                                   balance_t *out);
void balance_free(balance_t *sizes);

/* Of another matrix of the same shape, such as an encoding's errors, under the same weights. */
status_t squared_norms_measure(const row_reader_t *values, const balance_t *sizes,
                               squared_norms_t *out);
void squared_norms_free(squared_norms_t *energies);

bool line_is_negligible(const balance_t *sizes, matrix_axis_t axis, matrix_view_t view,
                        size_t line);

/* What a line's squared error is set against: its own energy, or at least the median's if it is
 * negligible or may be small by chance. */
double reference_squared_norm(const balance_t *sizes, matrix_axis_t axis, matrix_view_t view,
                              size_t line);

/* The factor for each line that brings it to the size of the median one. */
void balancing_gains(const balance_t *sizes, matrix_axis_t axis, float *gains);

/* The largest of those over the least. */
double imbalance(const balance_t *sizes, matrix_axis_t axis);

#endif
