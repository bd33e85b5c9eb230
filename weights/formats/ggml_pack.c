/* Packs codes and scales back into ggml's blocks. */
#include "weights/formats/ggml_layout.h"

/* The writers below add their bits to a block that began as zeros. */
static void write_field(bit_field_t field, const uint8_t *restrict numbers, size_t count,
                        unsigned place, uint8_t *restrict block) {
    const unsigned mask = field_mask(field), bias = field_bias(field);
    uint8_t *bytes = block + field.at;
    for (const uint8_t *end = numbers + count; numbers < end; bytes += field.run)
        for (unsigned shift = 0; shift < 8; shift += field.bits, numbers += field.run)
            for (size_t i = 0; i < field.run; i++)
                bytes[i] |= (uint8_t)(((numbers[i] ^ bias) >> place & mask) << shift);
}

static void write_6bit_scales(const uint8_t *numbers, uint8_t *bytes) {
    for (size_t half = 0; half < 2; half++, numbers += 8)
        for (size_t i = 0; i < 4; i++) {
            bytes[4 * half + i] = (uint8_t)(numbers[i] | numbers[i + 4] >> 4 << 6);
            bytes[8 + i] |= (uint8_t)((numbers[i + 4] & 15) << 4 * half);
        }
}

static void write_trits(const uint8_t *trits, uint8_t *bytes) {
    enum { DIGITS = 5, WHOLE = 243 };
    for (size_t run = 0; run < COUNT_OF(trit_runs); run++) {
        const size_t count = trit_runs[run].bytes, digits = trit_runs[run].digits;
        for (size_t i = 0; i < count; i++) {
            size_t number = 0;
            for (size_t digit = 0; digit < DIGITS; digit++)
                number = 3 * number + (digit < digits ? trits[digit * count + i] : 0);
            *bytes++ = (uint8_t)divide_up(number * 256, WHOLE);
        }
        trits += count * digits;
    }
}

static void write_numbers(const packed_numbers_t *packing, const uint8_t *numbers, size_t count,
                          uint8_t *block) {
    if (packing->scheme == TRITS)
        write_trits(numbers, block);
    else if (packing->scheme == SIX_BIT_SCALES)
        write_6bit_scales(numbers, block + packing->low.at);
    else
        write_field(packing->low, numbers, count, 0, block);
    if (packing->high.bits)
        write_field(packing->high, numbers, count, packing->low.bits, block);
}

static void write_half(float value, uint8_t *bytes) {
    const uint16_t half = f16_from_float(value);
    memcpy(bytes, &half, sizeof half);
}

static status_t pack_two_levels(const block_layout_t *layout, const part_t *part, size_t index,
                                uint8_t *block) {
    const size_t groups = layout->groups, count = group_factor_count(layout);
    const int bias = group_scale_bias(layout);
    uint8_t numbers[MAX_GROUP_FACTORS] = {0};
    for (size_t i = 0; i < count; i++) {
        const int number =
            i < groups ? sub_scale_of(part->scales[index * groups + i], part->super_scales[index])
                       : sub_scale_of(part->offsets[index * groups + i - groups],
                                      part->super_offsets[index]);
        if (number + bias < 0 || number + bias >= 1 << group_scale_bits(layout))
            return FAIL(UNAVAILABLE, "%s cannot hold a group's factor of %d", layout->type.name,
                        number);
        numbers[i] = (uint8_t)(number + bias);
    }
    write_numbers(&layout->group_scales, numbers, count, block);
    write_half(part->super_scales[index], block + layout->scale_at);
    if (layout->offset_at)
        write_half(-part->super_offsets[index], block + layout->offset_at);
    return OK;
}

static status_t pack_fp8_scales(const block_layout_t *layout, const float *scales, uint8_t *block) {
    for (size_t i = 0; i < layout->fp8_scales; i++) {
        const uint8_t byte = (uint8_t)(f16_from_float(scales[i] / 128) >> 7);
        block[i] = byte == 0x7f ? 0xff : byte;
        if (read_fp8_scale(block[i]) != scales[i])
            return FAIL(UNAVAILABLE, "%s cannot hold a scale of %g", layout->type.name, scales[i]);
    }
    return OK;
}

static status_t pack_block(const block_layout_t *layout, const part_t *part, size_t index,
                           uint8_t *block) {
    const size_t size = layout->type.block_size;
    const bool has_exponent = part->shape.encoding.scale_type == SCALES_POWER_OF_TWO;
    memset(block, 0, layout->type.block_bytes);
    if (has_exponent && part->scales[index] == 0) /* ggml's byte 0 is not a scale of zero */
        return OK;
    write_numbers(&layout->codes, part->codes + index * size, size, block);
    if (layout->groups)
        return pack_two_levels(layout, part, index, block);
    if (layout->fp8_scales)
        return pack_fp8_scales(layout, part->scales + index * layout->fp8_scales, block);
    if (has_exponent)
        block[layout->scale_at] = (uint8_t)(float_bits(part->scales[index]) >> 23);
    else
        write_half(part->scales[index], block + layout->scale_at);
    if (layout->offset_at)
        write_half(part->offsets[index], block + layout->offset_at);
    return OK;
}

status_t ggml_pack_rows(const ggml_type_t *type, const part_t *part, size_t rows, uint8_t *blocks) {
    const size_t count = rows * (part->shape.k / type->block_size);
    const block_layout_t *layout = (const block_layout_t *)type;
    if (part->shape.encoding.scaling == SCALE_PER_TENSOR && part->scales[0] != 1)
        return FAIL(UNAVAILABLE, "%s has no scale, and these weights have one", type->name);
    if (type->block_size == 1) {
        memcpy(blocks, part->codes, count * type->block_bytes);
        return OK;
    }
    for (size_t i = 0; part->tables && i < (size_t)1 << part->shape.encoding.bits; i++)
        if (part->tables[i] != layout->table[i])
            return FAIL(UNAVAILABLE, "%s has a fixed table, and these weights have another",
                        type->name);
    for (size_t i = 0; i < count; i++)
        TRY(pack_block(layout, part, i, blocks + i * type->block_bytes));
    return OK;
}
