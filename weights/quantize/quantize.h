/* Quantizes a matrix. Results depend on the values, the format and any calibration alone: all
 * randomness is seeded, and no sum depends on the number of threads. */
#ifndef WEIGHTS_QUANTIZE_QUANTIZE_H
#define WEIGHTS_QUANTIZE_QUANTIZE_H

#include "weights/quantize/weight_error.h"

/* Both overwrite `out`. `requested` is a parsed name with its rank or number of outlier columns
 * filled in, and may also ask for column scales. The details that a name does not give, such as the
 * scales' type, are chosen here and returned in out->format. */

/* Losslessly if possible, and otherwise with the lowest error that the search finds. */
status_t quantize(quant_source_t *source, const format_t *requested, encoded_t *out);

/* The same with every detail given, so that out->format is `storage`. Where quantize() chooses that
 * storage, both give the same codes. UNAVAILABLE says why floats cannot be quantized to it. */
status_t quantize_as(quant_source_t *source, const format_t *storage, encoded_t *out);

#endif
