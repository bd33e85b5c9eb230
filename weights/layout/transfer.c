/* What the packers' walks share. */
#include "weights/layout/transfer.h"

#include <math.h>

#include "base/simd.h"
#include "weights/formats/half.h"

void transfer_bytes(bool packing, void *plain, uint8_t *packed, size_t size) {
    memcpy(packing ? packed : plain, packing ? plain : (void *)packed, size);
}

void transfer_columns(bool packing, const part_t *subject, uint8_t *columns,
                      uint8_t *column_scales) {
    const size_t cols = subject->shape.k;
    const size_t columns_size = subject->shape.encoding.gathered ? cols * sizeof(uint32_t) : 0;
    if (columns_size)
        transfer_bytes(packing, subject->gather_indices, columns, columns_size);
    if (subject->shape.encoding.column_scaled)
        transfer_bytes(packing, subject->column_scales,
                       column_scales ? column_scales : columns + columns_size,
                       cols * sizeof(float));
}

static void transfer_scale(bool packing, scale_type_t type, float *value, uint8_t *place) {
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

void transfer_outer_scaling(bool packing, const part_t *subject, size_t row, size_t outer_group,
                            uint8_t *scale, uint8_t *offset) {
    const size_t index = row * super_blocks_per_row(&subject->shape) + outer_group;
    transfer_scale(packing, SCALES_F16, &subject->super_scales[index], scale);
    if (subject->super_offsets)
        transfer_scale(packing, SCALES_F16, &subject->super_offsets[index], offset);
}

static void transfer_inner(bool packing, float outer, float *product, uint8_t *place) {
    if (packing)
        *place = (uint8_t)(int8_t)round_scale(SCALES_TWO_LEVEL, outer != 0 ? *product / outer : 0);
    else
        *product = outer * (float)(int8_t)*place;
}

/* Kernels take E4M3's NaN for a number. One NaN weight makes its whole output NaN, so marking the
 * scale instead gives the same result for free. */
static bool hides_nan(const part_t *subject, size_t row, size_t group) {
    const part_shape_t *shape = &subject->shape;
    if (shape->encoding.bits != 8 || shape->encoding.exponent_bits != 4)
        return false;
    const size_t first = group * stored_group(shape);
    const size_t count = min_size(stored_group(shape), stored_cols(shape) - first);
    const uint8_t *codes = subject->codes + row * stored_cols(shape) + first;
    return memchr(codes, 0x7f, count) || memchr(codes, 0xff, count);
}

void transfer_scaling(bool packing, const part_t *subject, size_t row, size_t group, uint8_t *scale,
                      uint8_t *offset) {
    const encoding_t *axes = &subject->shape.encoding;
    const size_t index = row * groups_per_row(&subject->shape) + group;
    if (subject->super_scales) {
        const size_t outer =
            row * super_blocks_per_row(&subject->shape) + group * axes->group / SUPER_BLOCK_K;
        transfer_inner(packing, subject->super_scales[outer], &subject->scales[index], scale);
        if (axes->offsets)
            transfer_inner(packing, subject->super_offsets[outer], &subject->offsets[index],
                           offset);
        return;
    }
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

void transfer_channel_scaling(bool packing, const part_t *subject, size_t row,
                              scaling_sections_t at) {
    enum { ROWS = 16 };
    const encoding_t *axes = &subject->shape.encoding;
    const size_t held = stored_row(subject, row);
    const size_t outer_groups = super_blocks_per_row(&subject->shape);
    const size_t groups = axes->scaling == SCALE_NONE ? 0 : groups_per_row(&subject->shape);
    for (size_t group = 0; group < outer_groups; group++) {
        const size_t byte = group * at.outer_pitch + row % ROWS * sizeof(uint16_t);
        transfer_outer_scaling(packing, subject, held, group, at.outer_scales + byte,
                               at.outer_offsets + byte);
    }
    for (size_t group = 0, place = row % ROWS; group < groups; group++, place += ROWS)
        transfer_scaling(packing, subject, held, group,
                         at.scales + place * scale_bytes(axes->scale_type),
                         at.offsets + place * offset_bytes(axes));
}

/* Moves `width` bits, from bit `low` up, of eight quads. */
INLINE void transfer_plane(bool packing, uint32_t quads[8], uint8_t *bytes, size_t pitch,
                           size_t width, size_t low) {
    enum { LINE_PITCH = 64 };
    const uint32_t mask = ((1u << width) - 1) * 0x01010101u;
    bytes += low * LINE_PITCH;
    for (size_t quad = 0; quad < 8; bytes += LINE_PITCH) {
        uint32_t word = 0;
        for (size_t i = 0; !packing && i < 4; i++)
            word |= (uint32_t)bytes[i * pitch] << 8 * i;
        for (size_t shift = 0; shift < 8; shift += width, quad++) {
            if (packing)
                word |= (quads[quad] >> low & mask) << shift;
            else
                quads[quad] |= (word >> shift & mask) << low;
        }
        for (size_t i = 0; packing && i < 4; i++)
            bytes[i * pitch] = (uint8_t)(word >> 8 * i);
    }
}

INLINE void transfer_quads(bool packing, unsigned bits, uint32_t quads[8], uint8_t *word,
                           size_t pitch) {
#pragma GCC unroll 4
    for (size_t width = 8; width > 0; width /= 2)
        if (bits & width)
            transfer_plane(packing, quads, word, pitch, width, bits & ~(2 * width - 1));
}

void transfer_planes(bool packing, unsigned bits, uint8_t *codes, size_t count, uint8_t *word,
                     size_t pitch) {
    uint32_t quads[8] = {0};
    /* Nearly all packing is this case, whose constants make each word one store. */
    if (packing && count == sizeof quads && pitch == 1) {
        transfer_quads(true, bits, memcpy(quads, codes, sizeof quads), word, 1);
        return;
    }
    if (packing)
        memcpy(quads, codes, count);
    transfer_quads(packing, bits, quads, word, pitch);
    if (!packing)
        memcpy(codes, quads, count);
}
