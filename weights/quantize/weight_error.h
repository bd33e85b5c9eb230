/* Measures the error of a quantized tensor against its source. */
#ifndef WEIGHTS_QUANTIZE_WEIGHT_ERROR_H
#define WEIGHTS_QUANTIZE_WEIGHT_ERROR_H

#include "weights/quantize/source.h"

typedef struct {
    double frobenius;      /* relative, in the Frobenius norm */
    double weighted;       /* the same with columns weighted by their importance */
    double extrapolated;   /* of a sample: what `weighted` would be for its parent */
    double standard_error; /* of that estimate */
    bool exact;
} weight_error_t;

status_t measure_weight_error(const quant_source_t *source, const encoded_t *tensor,
                              weight_error_t *out);

/* The weight error that a budget bounds. The same pass fills `weight_error`, unless that is NULL.
 * For a sample, only the typical row's error says anything about the whole matrix. */
status_t measure_budgeted_weight_error(quant_source_t *source, const encoded_t *tensor,
                                       quantization_error_t *parts, weight_error_t *weight_error);

#endif
