/* Low-rank factors, by randomized SVD. */
#ifndef WEIGHTS_QUANTIZE_LOWRANK_H
#define WEIGHTS_QUANTIZE_LOWRANK_H

#include "weights/quantize/source.h"

/* The smallest rank whose truncation error is within `budget`, both as stored and balanced; or 0 if
 * the spectrum shows that it would be above `max_rank`. */
status_t find_rank(quant_source_t *source, double budget, size_t max_rank, size_t *rank);

/* Fills both factors of a low-rank tensor. */
status_t fit_low_rank(quant_source_t *source, encoded_t *out);

#endif
