/* Sends a format to low-rank factorization, or to scalar quantization and then error feedback. */
#include "weights/quantize/quantize.h"

#include "weights/quantize/error_feedback.h"
#include "weights/quantize/lowrank.h"
#include "weights/quantize/scalar_quantize.h"

static status_t feed_back_any_errors(const quant_source_t *source, encoded_t *tensor) {
    if (!can_feed_back_errors(source->hessian, &tensor->format))
        return OK;
    weight_error_t error;
    TRY(measure_weight_error(source, tensor, &error));
    return error.exact ? OK : feed_back_errors(&source->weights, source->hessian, tensor);
}

status_t quantize(quant_source_t *source, const format_t *requested, encoded_t *out) {
    if (requested->structure == STRUCTURE_LOW_RANK) {
        TRY(quant_source_create_output(source, requested, out));
        return fit_low_rank(source, out);
    }
    TRY(scalar_quantize(source, requested, out));
    return feed_back_any_errors(source, out);
}

status_t quantize_as(quant_source_t *source, const format_t *storage, encoded_t *out) {
    if (storage->structure == STRUCTURE_LOW_RANK) {
        TRY(check_inner_dim(source, storage));
        return quantize(source, storage, out);
    }
    TRY(scalar_quantize_as(source, storage, out));
    return feed_back_any_errors(source, out);
}
