/* Rounds to f16, bf16 or f32. */
#ifndef WEIGHTS_QUANTIZE_WIDE_FLOAT_H
#define WEIGHTS_QUANTIZE_WIDE_FLOAT_H

#include "weights/formats/encoded.h"

/* Values past the type's range saturate, so that the loss shows as error. */
status_t round_to_wide_float(const row_reader_t *weights, part_t *out);
/* The same for the rows from `first`, on the calling thread. */
void round_rows_to_wide_float(const matrix_t *block, size_t first, part_t *out);

#endif
