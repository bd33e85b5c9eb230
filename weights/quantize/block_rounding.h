/* Rounds one row's weights in one block of columns, with error feedback among them. This is where
 * integers, palettes, small floats, ternary, 2:4 and outlier columns all meet the Hessian. */
#ifndef WEIGHTS_QUANTIZE_BLOCK_ROUNDING_H
#define WEIGHTS_QUANTIZE_BLOCK_ROUNDING_H

#include "weights/formats/encoded.h"
#include "weights/quantize/hessian.h"

#define NOT_AN_OUTLIER SIZE_MAX

typedef struct {
    size_t col;
    float importance;
    float scale;                    /* the tensor's column scale, or 1 */
    size_t outlier_index;           /* among the outlier columns */
    float feedback[FEEDBACK_BLOCK]; /* how much of each earlier column's error it cancels */
} block_column_t;

/* Columns first_col to first_col + count - 1, in the order in which they are rounded. */
typedef struct {
    size_t first_col, count;
    block_column_t columns[FEEDBACK_BLOCK];
} feedback_block_t;

/* The arrays are in the block's order. */
typedef struct {
    size_t row;
    float weights[FEEDBACK_BLOCK];
    float corrections[FEEDBACK_BLOCK]; /* what the errors of earlier blocks add to each */

    float rounded[FEEDBACK_BLOCK];
    float
        *wide_values; /* gets the row's kept values, if the part has wide floats and so no codes */
    float *outliers;  /* gets the row's values in the outlier columns, if there are any */
} block_row_t;

/* Updates the block's codes, positions and scales in `part`. */
void round_block(const feedback_block_t *block, block_row_t *row, part_t *part);

#endif
