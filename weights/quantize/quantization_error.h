/* The error that a budget bounds. It serves for weights, and for a layer's outputs, whose rows are
 * tokens.
 *
 * One norm of a whole matrix would let a few large rows or columns use up the budget, while the
 * rest became noise. So each row and each column is also set against its own norm, in both of
 * balance.h's views. */
#ifndef WEIGHTS_QUANTIZE_QUANTIZATION_ERROR_H
#define WEIGHTS_QUANTIZE_QUANTIZATION_ERROR_H

#include "weights/quantize/balance.h"

/* The worst line may be this many times the budget. Under int8, trained weights commonly have a
 * row with one spike, or a small column, that is off by several times the typical line's error. */
#define WORST_LINE_ALLOWANCE 3.0

/* Relative errors of the rows, or of the columns. */
typedef struct {
    double typical; /* their median or their root mean square, whichever is larger */
    double worst;
} line_errors_t;

typedef struct {
    double frobenius; /* relative, in the Frobenius norm */
    line_errors_t lines[AXIS_COUNT];
} quantization_error_t;

/* `differences` are from the matrix that `sizes` describes. One that is not finite gives errors
 * that are infinite. */
status_t measure_quantization_error(const row_reader_t *differences, const balance_t *sizes,
                                    quantization_error_t *out);

/* The least budget that allows it. */
double budgeted_error(const quantization_error_t *error);

#endif
