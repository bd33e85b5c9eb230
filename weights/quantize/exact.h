/* Finds the codes and scales that hold a matrix exactly, if there are any. */
#ifndef WEIGHTS_QUANTIZE_EXACT_H
#define WEIGHTS_QUANTIZE_EXACT_H

#include "weights/quantize/source.h"

/* Both replace what `out` holds, even if nothing is found. The first settles the details that a
 * name does not give, and the second keeps to those of `storage`. */
status encode_exactly(source *from, const format *wanted, encoded *out, bool *found);
status encode_exactly_as(source *from, const format *storage, encoded *out, bool *found);

#endif
