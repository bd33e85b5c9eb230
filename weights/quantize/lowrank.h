/* Low-rank factors, by randomized SVD. */
#ifndef WEIGHTS_QUANTIZE_LOWRANK_H
#define WEIGHTS_QUANTIZE_LOWRANK_H

#include "weights/quantize/source.h"

/* The least rank whose truncation error is within `budget`, both as the matrix stands and balanced;
 * or 0 if the spectrum shows that it would be above `largest_rank`. */
status_t find_rank(quant_source_t *from, double budget, size_t largest_rank, size_t *rank);

/* Fills both parts of a low-rank tensor. */
status_t fit_low_rank(quant_source_t *from, encoded_t *out);

#endif
