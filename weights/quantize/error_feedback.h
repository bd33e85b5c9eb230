/* Error feedback, as in GPTQ: each weight is rounded so as to cancel the output error of those
 * before it, as far as their inputs are correlated. The storage, and so the kernels, stay the same.
 */
#ifndef WEIGHTS_QUANTIZE_ERROR_FEEDBACK_H
#define WEIGHTS_QUANTIZE_ERROR_FEEDBACK_H

#include "weights/formats/encoded.h"
#include "weights/quantize/hessian.h"

/* Whether the format has codes to round, or weights to prune. */
bool benefits_from_feedback(const format_t *format);
/* The same, if there is a Hessian with a factor. */
bool can_feed_back_errors(const hessian_t *hessian, const format_t *format);

/* `tensor` is `weights` rounded to nearest. Its tables, offsets and column scales stay. Its codes,
 * 2:4 positions, outliers' values, and the scales of groups of up to 32 are chosen again. */
status_t feed_back_errors(const row_reader_t *weights, const hessian_t *hessian, encoded_t *tensor);

#endif
