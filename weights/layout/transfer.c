/* Copies scales, gather indices and bit planes, for all the packers. */
#include "weights/layout/transfer.h"

#include <math.h>

#include "base/simd.h"
#include "weights/formats/half.h"

void transfer_bytes(bool packing, void *plain, uint8_t *packed, size_t size) {
    memcpy(packing ? packed : plain, packing ? plain : (void *)packed, size);
}

void transfer_columns(bool packing, const part_t *part, uint8_t *gather_indices,
                      uint8_t *column_scales) {
    const size_t k = part->shape.k;
    const size_t indices_size = part->shape.encoding.gathered ? k * sizeof(uint32_t) : 0;
    if (indices_size)
        transfer_bytes(packing, part->gather_indices, gather_indices, indices_size);
    if (part->shape.encoding.column_scaled)
        transfer_bytes(packing, part->column_scales,
                       column_scales ? column_scales : gather_indices + indices_size,
                       k * sizeof(float));
}

static void transfer_scale(bool packing, scale_type_t type, float *value, uint8_t *address) {
    if (type == SCALES_F32) {
        transfer_bytes(packing, value, address, sizeof *value);
    } else if (type == SCALES_F16) {
        uint16_t half = f16_from_float(*value);
        transfer_bytes(packing, &half, address, sizeof half);
        if (!packing)
            *value = f16_to_float(half);
    } else if (packing) {
        *address = (uint8_t)(float_bits(*value) >> 23);
    } else {
        *value = float_from_bits((uint32_t)*address << 23);
    }
}

void transfer_super_block_scaling(bool packing, const part_t *part, size_t channel,
                                  size_t super_block, uint8_t *scale, uint8_t *offset) {
    const size_t index = channel * super_blocks_per_row(&part->shape) + super_block;
    transfer_scale(packing, SCALES_F16, &part->super_scales[index], scale);
    if (part->super_offsets)
        transfer_scale(packing, SCALES_F16, &part->super_offsets[index], offset);
}

static void transfer_sub_scale(bool packing, float super, float *product, uint8_t *address) {
    if (packing)
        *address =
            (uint8_t)(int8_t)round_scale(SCALES_TWO_LEVEL, super != 0 ? *product / super : 0);
    else
        *product = super * (float)(int8_t)*address;
}

/* Kernels take E4M3's NaN for a number. One NaN weight makes its whole output NaN, so marking the
 * scale instead gives the same result for free. */
static bool hides_nan(const part_t *part, size_t channel, size_t group) {
    const part_shape_t *shape = &part->shape;
    if (shape->encoding.bits != 8 || shape->encoding.exponent_bits != 4)
        return false;
    const size_t first = group * stored_group(shape);
    const size_t count = min_size(stored_group(shape), stored_cols(shape) - first);
    const uint8_t *codes = part->codes + channel * stored_cols(shape) + first;
    return memchr(codes, 0x7f, count) || memchr(codes, 0xff, count);
}

void transfer_scaling(bool packing, const part_t *part, size_t channel, size_t group,
                      uint8_t *scale, uint8_t *offset) {
    const encoding_t *encoding = &part->shape.encoding;
    const size_t index = channel * groups_per_row(&part->shape) + group;
    if (part->super_scales) {
        const size_t super =
            channel * super_blocks_per_row(&part->shape) + group * encoding->group / SUPER_BLOCK_K;
        transfer_sub_scale(packing, part->super_scales[super], &part->scales[index], scale);
        if (encoding->offsets)
            transfer_sub_scale(packing, part->super_offsets[super], &part->offsets[index], offset);
        return;
    }
    float nan = NAN;
    transfer_scale(packing, encoding->scale_type,
                   packing && hides_nan(part, channel, group) ? &nan : &part->scales[index], scale);
    if (encoding->offsets == OFFSETS_FLOAT)
        transfer_scale(packing, encoding->scale_type, &part->offsets[index], offset);
    else if (encoding->offsets && packing)
        *offset = (uint8_t)part->offsets[index];
    else if (encoding->offsets)
        part->offsets[index] = *offset;
}

void transfer_channel_scaling(bool packing, const part_t *part, size_t channel,
                              scaling_sections_t sections) {
    enum { CHANNELS = 16 };
    const encoding_t *encoding = &part->shape.encoding;
    const size_t stored_channel = stored_row(part, channel);
    const size_t super_blocks = super_blocks_per_row(&part->shape);
    const size_t groups = encoding->scaling == SCALE_NONE ? 0 : groups_per_row(&part->shape);
    for (size_t block = 0; block < super_blocks; block++) {
        const size_t byte = block * sections.super_pitch + channel % CHANNELS * sizeof(uint16_t);
        transfer_super_block_scaling(packing, part, stored_channel, block,
                                     sections.super_scales + byte, sections.super_offsets + byte);
    }
    for (size_t group = 0, index = channel % CHANNELS; group < groups; group++, index += CHANNELS)
        transfer_scaling(packing, part, stored_channel, group,
                         sections.scales + index * scale_bytes(encoding->scale_type),
                         sections.offsets + index * offset_bytes(encoding));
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
