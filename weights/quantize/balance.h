/* The sizes of a matrix's rows and columns, and the factors that would make them alike.
 *
 * A few large columns make up nearly all of every row's norm, and hide whatever happens to the
 * rest of it; large rows do the same to columns. So each row and column has two sizes: as it
 * stands, and with the lines that cross it balanced. */
#ifndef WEIGHTS_QUANTIZE_BALANCE_H
#define WEIGHTS_QUANTIZE_BALANCE_H

#include "weights/rows.h"

typedef enum { ROWS_AXIS, COLUMNS_AXIS, AXIS_COUNT } matrix_axis;
typedef enum { AS_STORED, BALANCED, VIEW_COUNT } matrix_view;

/* The squared norm of each row and each column, in each view. */
typedef struct {
    double *of[AXIS_COUNT][VIEW_COUNT];
} line_energies;

/* What the rows, or the columns, are like in one view. */
typedef struct {
    double median;     /* of the energies that are not 0; or 0 */
    double negligible; /* energies up to this are */
    double chance;     /* those from this to the median may be small by chance */
} energy_levels;

typedef struct {
    size_t counts[AXIS_COUNT];
    double *weights[AXIS_COUNT]; /* the squares of the factors that balance the matrix */
    line_energies energies;
    energy_levels levels[AXIS_COUNT][VIEW_COUNT];
} balance;

status balance_create(const row_reader *values, balance *out);
/* For some rows of a matrix, too few to tell the sizes of its columns: those keep their weights. */
status balance_create_for_sample(const row_reader *sample, const balance *whole, balance *out);
void balance_free(balance *sizes);

/* Of another matrix of the same shape, such as an encoding's errors, under the same weights. */
status line_energies_measure(const row_reader *values, const balance *sizes, line_energies *out);
void line_energies_free(line_energies *energies);

bool is_negligible(const balance *sizes, matrix_axis axis, matrix_view view, size_t line);

/* What a line's squared error is set against: its own energy, or at least the median's if it is
 * negligible or may be small by chance. */
double reference_energy(const balance *sizes, matrix_axis axis, matrix_view view, size_t line);

/* The factor for each line that brings it to the size of the median one. */
void balancing_gains(const balance *sizes, matrix_axis axis, float *gains);

/* The largest of those over the least. */
double imbalance(const balance *sizes, matrix_axis axis);

#endif
