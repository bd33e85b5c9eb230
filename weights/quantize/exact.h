/* Finds the codes and scales that hold a matrix exactly, if there are any. */
#ifndef WEIGHTS_QUANTIZE_EXACT_H
#define WEIGHTS_QUANTIZE_EXACT_H

#include "weights/quantize/source.h"

/* Both replace what `out` holds, even if nothing is found. The first settles the details that a
 * name does not give, and the second keeps to those of `storage`. */
status_t quantize_exactly(quant_source_t *from, const format_t *wanted, encoded_t *out,
                          bool *found);
status_t quantize_exactly_as(quant_source_t *from, const format_t *storage, encoded_t *out,
                             bool *found);

#endif
