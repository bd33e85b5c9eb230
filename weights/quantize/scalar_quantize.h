/* Scalar quantization, in which each weight gets a code: every format but low rank. It needs no
 * LAPACK, so libopscope-pack links this and not quantize.h. */
#ifndef WEIGHTS_QUANTIZE_SCALAR_QUANTIZE_H
#define WEIGHTS_QUANTIZE_SCALAR_QUANTIZE_H

#include "weights/quantize/source.h"

/* As quantize() and quantize_as(), but with no error feedback, and low rank is UNAVAILABLE. */
status_t scalar_quantize(quant_source_t *source, const format_t *requested, encoded_t *out);
status_t scalar_quantize_as(quant_source_t *source, const format_t *storage, encoded_t *out);

/* False if weights of this magnitude need f32 scales in place of the encoding's. */
bool can_store_scales(const quant_source_t *source, const encoding_t *encoding);

/* UNAVAILABLE if the storage has a higher rank, or more outlier columns, than the matrix. */
status_t check_inner_dim(const quant_source_t *source, const format_t *storage);

#endif
