/* Sends a format to low-rank factorization or to scalar quantization. */
#include "weights/quantize/quantize.h"

#include "weights/quantize/lowrank.h"
#include "weights/quantize/scalar_quantize.h"

status_t quantize(quant_source_t *source, const format_t *requested, encoded_t *out) {
    if (requested->structure != STRUCTURE_LOW_RANK)
        return scalar_quantize(source, requested, out);
    TRY(quant_source_create_output(source, requested, out));
    return fit_low_rank(source, out);
}

status_t quantize_as(quant_source_t *source, const format_t *storage, encoded_t *out) {
    if (storage->structure != STRUCTURE_LOW_RANK)
        return scalar_quantize_as(source, storage, out);
    TRY(check_inner_dim(source, storage));
    return quantize(source, storage, out);
}
