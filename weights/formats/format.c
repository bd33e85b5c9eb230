/* Derives a format's parts, counts and size from its descriptor. */
#include "weights/formats/format.h"

#include <math.h>

#include "weights/formats/half.h"

size_t format_parts(const format_t *format, size_t n, size_t k, part_shape_t parts[MAX_PARTS]) {
    static const encoding_t outliers = {
        .bits = 16, .map = MAP_FLOAT, .exponent_bits = 5, .gathered = true};
    const size_t inner = format->inner_dim;
    parts[0] =
        (part_shape_t){format->base, format->structure == STRUCTURE_LOW_RANK ? inner : n, k, k};
    if (format->structure == STRUCTURE_SINGLE)
        return 1;
    encoding_t precise = format->structure == STRUCTURE_OUTLIERS ? outliers : format->base;
    precise.scaling = SCALE_PER_CHANNEL; /* which keeps any magnitude within f16's range */
    parts[1] = (part_shape_t){precise, n, inner, precise.gathered ? k : inner};
    return 2;
}

bool is_integer_valued(const encoding_t *encoding) {
    if (encoding->map == MAP_TABLE)
        return encoding->table_bytes == 1;
    if (encoding->map == MAP_FLOAT)
        return encoding->bits == 4; /* multiples of the least value, up to 64 of it */
    /* 2:4 kernels need the zero point taken out of each byte, and a float offset cannot be. */
    return !encoding->sparse || encoding->offsets == OFFSETS_NONE ||
           (encoding->offsets == OFFSETS_ZERO_POINT && encoding->bits < 8);
}

bool suits_bf16_products(const encoding_t *encoding) {
    if (encoding->offsets == OFFSETS_FLOAT || encoding->group % (32u << encoding->sparse))
        return false;
    if (is_wide_float(encoding))
        return encoding->bits == 16 && encoding->exponent_bits == 8;
    /* Small floats count in units of their subnormal, so a wider range would overflow sums. */
    return encoding->map == MAP_TABLE ? encoding->table_bytes <= 2 : encoding->exponent_bits <= 5;
}

bool has_int16_table(const encoding_t *encoding) {
    return encoding->map == MAP_TABLE && encoding->table_bytes > 1 &&
           !encoding->per_channel_tables && !encoding->sparse &&
           encoding->offsets == OFFSETS_NONE && encoding->group % 32 == 0;
}

int zero_code(const encoding_t *encoding) {
    if (encoding->offsets != OFFSETS_NONE)
        return 0;
    return encoding->ternary ? 1 : 1 << (encoding->bits - 1);
}

size_t stored_cols(const part_shape_t *shape) {
    return shape->encoding.sparse ? 2 * divide_up(shape->k, 4) : shape->k;
}

size_t stored_group(const part_shape_t *shape) {
    const encoding_t *encoding = &shape->encoding;
    if (encoding->scaling < SCALE_PER_GROUP)
        return stored_cols(shape);
    return encoding->sparse ? encoding->group / 2 : encoding->group;
}

size_t groups_per_row(const part_shape_t *shape) {
    return divide_up(stored_cols(shape), stored_group(shape));
}

size_t super_blocks_per_row(const part_shape_t *shape) {
    return shape->encoding.scale_type == SCALES_TWO_LEVEL ? divide_up(shape->k, SUPER_BLOCK_K) : 0;
}

size_t rows_per_scale(const part_shape_t *shape) {
    if (shape->encoding.scaling == SCALE_PER_TENSOR)
        return shape->n;
    return shape->encoding.scaling == SCALE_PER_BLOCK ? shape->encoding.group : 1;
}

size_t table_count(const part_shape_t *shape) {
    if (shape->encoding.map != MAP_TABLE)
        return 0;
    return shape->encoding.per_channel_tables ? shape->n : 1;
}

size_t scale_bytes(scale_type_t type) {
    static const size_t bytes[] = {
        [SCALES_F32] = 4, [SCALES_F16] = 2, [SCALES_POWER_OF_TWO] = 1, [SCALES_TWO_LEVEL] = 1};
    return bytes[type];
}

size_t offset_bytes(const encoding_t *encoding) {
    if (encoding->offsets == OFFSETS_FLOAT)
        return scale_bytes(encoding->scale_type);
    return encoding->offsets == OFFSETS_ZERO_POINT;
}

float round_scale(scale_type_t type, float scale) {
    if (type == SCALES_F16)
        return f16_to_float(f16_from_float(fminf(fmaxf(scale, -F16_MAX), F16_MAX)));
    if (type == SCALES_POWER_OF_TWO) /* an f32's exponent field alone; 0 is a scale of zero */
        return float_from_bits((float_bits(fminf(fabsf(scale), 0x1p127f)) + 0x400000) & 0x7f800000);
    return type == SCALES_TWO_LEVEL ? rintf(fminf(fmaxf(scale, INT8_MIN), INT8_MAX)) : scale;
}

static size_t part_bits(const part_shape_t *shape) {
    const encoding_t *encoding = &shape->encoding;
    size_t bytes = shape->k * 4 * ((size_t)encoding->gathered + encoding->column_scaled);
    if (encoding->map == MAP_TABLE)
        bytes += (table_count(shape) << encoding->bits) * encoding->table_bytes;
    if (encoding->scaling != SCALE_NONE)
        bytes += divide_up(shape->n, rows_per_scale(shape)) * groups_per_row(shape) *
                 (scale_bytes(encoding->scale_type) + offset_bytes(encoding));
    bytes += shape->n * super_blocks_per_row(shape) * (encoding->offsets ? 4 : 2);
    return 8 * bytes + shape->n * stored_cols(shape) * (encoding->bits + 2u * encoding->sparse);
}

double format_bits_per_weight(const format_t *format, size_t n, size_t k) {
    part_shape_t parts[MAX_PARTS];
    size_t bits = 0;
    for (size_t i = format_parts(format, n, k, parts); i-- > 0;)
        bits += part_bits(&parts[i]);
    return (double)bits / ((double)n * (double)k);
}
