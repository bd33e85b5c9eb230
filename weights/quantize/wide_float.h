/* Rounds to f16, bf16 or f32. */
#ifndef WEIGHTS_QUANTIZE_WIDE_FLOAT_H
#define WEIGHTS_QUANTIZE_WIDE_FLOAT_H

#include "weights/formats/encoded.h"

/* Values past the type's range saturate, so that the loss shows as error. */
status_t round_to_wide_float(const row_reader_t *weights, part_t *out);

#endif
