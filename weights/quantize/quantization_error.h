/* The error that a budget bounds. It applies to weights, and to a layer's outputs, whose rows are
 * tokens.
 *
 * With only the Frobenius norm, a few large rows or columns could use up the budget while the rest
 * became noise. So each row's and column's error is also taken relative to its own norm, in both of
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

/* `differences` are from the matrix that `balance` describes, and each row is read exactly once.
 * A difference that is not finite gives infinite errors. */
status_t measure_quantization_error(const row_reader_t *differences, const balance_t *balance,
                                    quantization_error_t *out);

/* The smallest budget that this error is within. */
double budgeted_error(const quantization_error_t *error);

#endif
