/* Lossless quantization: recovers the codes and scales of a matrix that was quantized and then
 * saved as floats. */
#ifndef WEIGHTS_QUANTIZE_EXACT_H
#define WEIGHTS_QUANTIZE_EXACT_H

#include "weights/quantize/source.h"

/* Both overwrite `out`, even if recovery fails. The first chooses the details that a format's name
 * leaves open, such as the scales' type; the second uses those of `storage`. */
status_t quantize_exactly(quant_source_t *source, const format_t *requested, encoded_t *out,
                          bool *is_exact);
status_t quantize_exactly_as(quant_source_t *source, const format_t *storage, encoded_t *out,
                             bool *is_exact);

#endif
