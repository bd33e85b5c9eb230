/* What the packers' walks share. */
#include "weights/pack/transfer.h"

#include <math.h>

#include "weights/formats/half.h"

void transfer_bytes(bool packing, void *plain, uint8_t *packed, size_t size) {
    memcpy(packing ? packed : plain, packing ? plain : (void *)packed, size);
}

static void transfer_scale(bool packing, scale_type type, float *value, uint8_t *place) {
    if (type == SCALES_F32) {
        transfer_bytes(packing, value, place, sizeof *value);
    } else if (type == SCALES_F16) {
        uint16_t half = f16_from_float(*value);
        transfer_bytes(packing, &half, place, sizeof half);
        if (!packing)
            *value = f16_to_float(half);
    } else if (packing) {
        *place = (uint8_t)(float_bits(*value) >> 23);
    } else {
        *value = float_from_bits((uint32_t)*place << 23);
    }
}

/* Kernels take E4M3's NaN for a number. One NaN weight makes its whole output NaN, so marking the
 * scale instead gives the same result for free. */
static bool hides_nan(const part *subject, size_t row, size_t group) {
    const part_shape *shape = &subject->shape;
    if (shape->encoding.bits != 8 || shape->encoding.exponent_bits != 4)
        return false;
    const size_t first = group * stored_group(shape);
    const size_t count = min_size(stored_group(shape), stored_cols(shape) - first);
    const uint8_t *codes = subject->codes + row * stored_cols(shape) + first;
    return memchr(codes, 0x7f, count) || memchr(codes, 0xff, count);
}

void transfer_scaling(bool packing, const part *subject, size_t row, size_t group, uint8_t *scale,
                      uint8_t *offset) {
    const encoding *axes = &subject->shape.encoding;
    const size_t index = row * groups_per_row(&subject->shape) + group;
    float nan = NAN;
    transfer_scale(packing, axes->scale_type,
                   packing && hides_nan(subject, row, group) ? &nan : &subject->scales[index],
                   scale);
    if (axes->offsets == OFFSETS_FLOAT)
        transfer_scale(packing, axes->scale_type, &subject->offsets[index], offset);
    else if (axes->offsets && packing)
        *offset = (uint8_t)subject->offsets[index];
    else if (axes->offsets)
        subject->offsets[index] = *offset;
}

status check_unpacked_columns(const encoded *tensor) {
    const part *last = &tensor->parts[tensor->part_count - 1];
    for (size_t i = 0; last->columns && i < last->shape.cols; i++)
        if (last->columns[i] >= last->shape.input_cols)
            return FAIL(BAD_INPUT, "the packed weights name a column that does not exist");
    return OK;
}
