/* What int16 activations would cost a tensor. X has one step for each 32 values, and a table has
 * one for all its entries, so both lose what is far smaller than its neighbours. */
#ifndef WEIGHTS_QUANTIZE_INT16_ROUNDING_H
#define WEIGHTS_QUANTIZE_INT16_ROUNDING_H

#include "weights/formats/activations.h"
#include "weights/formats/encoded.h"

/* Verification allows a kernel no more than about this. */
#define MAX_INT16_TABLE_ERROR 0x1p-10

typedef struct {
    double table_error; /* a bound on the worst row's relative error, or 0 with no table */
    /* The root mean square of the columns' norms, over the smallest that is not 0. A small column
     * may have large inputs to match, and both errors then grow by up to this factor. */
    double column_ratio;
    bool has_zero_columns; /* whose inputs may be of any size */
} int16_rounding_t;

/* Of the first part, which is the one that gets such activations. */
status_t int16_rounding_measure(const encoded_t *tensor, int16_rounding_t *out);

/* The relative error of the outputs, for inputs of the worst sizes. */
static inline double int16_worst_error(const int16_rounding_t *rounding) {
    return (0x1p-10 + rounding->table_error) * rounding->column_ratio;
}

/* For activations that were not chosen for this tensor: fails if they are int16 and the tensor does
 * not suit them. If the user named them, only its table counts. */
status_t require_suits_activations(const encoded_t *tensor, const activations_t *activations,
                                   bool are_named);

#endif
