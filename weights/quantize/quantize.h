/* Turns a matrix into an encoded tensor. Results depend on the values and the format alone: all
 * randomness is seeded, and no sum depends on the number of threads. */
#ifndef WEIGHTS_QUANTIZE_QUANTIZE_H
#define WEIGHTS_QUANTIZE_QUANTIZE_H

#include "weights/quantize/source.h"

/* Both replace what `out` holds. `wanted` is a parsed name with nothing left open. The details that
 * a name does not give, such as the scales' type, are settled here and found in out->format.
 * `wanted` may also ask for column scales. */

/* Exactly if possible, and otherwise with the least error that fitting finds. */
status_t quantize(quant_source_t *from, const format_t *wanted, encoded_t *out);

/* The same with every detail given, so that out->format is `storage`. Where encode() settles on
 * that storage, both give the same codes. UNAVAILABLE says why fitting cannot make it. */
status_t quantize_as(quant_source_t *from, const format_t *storage, encoded_t *out);

#endif
