/* Fills each array of an encoded tensor with random values. */
#include "tests/templates/mutation/random_weights.h"

#include "base/random.h"
#include "weights/formats/half.h"
#include "weights/formats/minifloat.h"

static float channel_magnitude(size_t channel) {
    static const float magnitudes[] = {1, 0x1p-5f, 0x1p-10f, 0x1p-14f, 0x1p-17f, 0x1p-22f, 64};
    return magnitudes[channel % COUNT_OF(magnitudes)];
}

static float random_byte(rng_t *random) {
    return (float)random_below(random, 256) - 128;
}

static uint8_t random_code(const encoding_t *encoding, rng_t *random) {
    const minifloat_t type = encoding->map == MAP_FLOAT ? minifloat_of(encoding) : (minifloat_t){0};
    for (;;) {
        const uint8_t code =
            (uint8_t)random_below(random, encoding->ternary ? 3 : 1u << encoding->bits);
        if (encoding->map != MAP_FLOAT || isfinite(minifloat_decode(&type, code)))
            return code;
    }
}

static void randomize_codes(part_t *out, rng_t *random) {
    const encoding_t *encoding = &out->shape.encoding;
    const size_t cols = stored_cols(&out->shape);
    for (size_t i = 0; i < out->shape.n * cols; i++) {
        const float value = random_gaussian(random) * channel_magnitude(i / cols);
        const uint16_t half =
            (encoding->exponent_bits == 5 ? f16_from_float : bf16_from_float)(value);
        if (is_wide_float(encoding))
            memcpy(out->codes + i * code_bytes(encoding),
                   encoding->bits == 32 ? (const void *)&value : &half, code_bytes(encoding));
        else
            out->codes[i] = random_code(encoding, random);
        if (encoding->sparse)
            out->sparse_positions[i] =
                (uint8_t)(i % 2 ? 3 - random_below(random, 3u - out->sparse_positions[i - 1])
                                : random_below(random, 3));
    }
}

static void randomize_tables(part_t *out, rng_t *random) {
    const encoding_t *encoding = &out->shape.encoding;
    for (size_t i = 0; i < table_count(&out->shape) << encoding->bits; i++) {
        const float value = random_gaussian(random) * channel_magnitude(i >> encoding->bits);
        out->tables[i] = encoding->table_bytes == 1
                             ? random_byte(random)
                             : float_from_bits(float_bits(value) &
                                               UINT32_MAX << 8 * (4 - encoding->table_bytes));
    }
}

/* Scales, or float offsets. `super_scales` is NULL unless they have two levels. */
static void randomize_factors(const part_shape_t *shape, float *super_scales, float *factors,
                              rng_t *random) {
    const size_t groups = groups_per_row(shape), super_blocks = super_blocks_per_row(shape);
    for (size_t channel = 0; channel < shape->n; channel++) {
        for (size_t i = channel * super_blocks; i < (channel + 1) * super_blocks; i++)
            super_scales[i] =
                round_scale(SCALES_F16, random_gaussian(random) * channel_magnitude(channel) / 64);
        for (size_t i = 0; i < groups; i++)
            *factors++ = super_scales
                             ? super_scales[channel * super_blocks +
                                            i * shape->encoding.group / SUPER_BLOCK_K] *
                                   random_byte(random)
                             : round_scale(shape->encoding.scale_type,
                                           random_gaussian(random) * channel_magnitude(channel));
    }
}

static status_t randomize_gather_indices(part_t *out, rng_t *random) {
    AUTO_FREE uint32_t *order = NULL;
    TRY(ALLOCATE(order, out->shape.input_k));
    for (size_t col = 0; col < out->shape.input_k; col++) {
        const size_t swap = random_below(random, col + 1);
        order[col] = order[swap];
        order[swap] = (uint32_t)col;
    }
    memcpy(out->gather_indices, order, out->shape.k * sizeof *order);
    return OK;
}

static status_t randomize_part(part_t *out, rng_t *random) {
    const part_shape_t *shape = &out->shape;
    const encoding_t *encoding = &shape->encoding;
    randomize_codes(out, random);
    if (encoding->map == MAP_TABLE)
        randomize_tables(out, random);
    if (encoding->scaling != SCALE_NONE)
        randomize_factors(shape, out->super_scales, out->scales, random);
    if (encoding->offsets == OFFSETS_FLOAT)
        randomize_factors(shape, out->super_offsets, out->offsets, random);
    if (encoding->offsets == OFFSETS_ZERO_POINT)
        for (size_t i = 0; i < shape->n * groups_per_row(shape); i++)
            out->offsets[i] =
                (float)random_below(random, encoding->sparse ? 1u << encoding->bits : 256);
    for (size_t col = 0; out->column_scales && col < shape->k; col++)
        out->column_scales[col] = (float)(0.5 + random_uniform(random));
    return out->gather_indices ? randomize_gather_indices(out, random) : OK;
}

status_t random_weights(const format_t *format, size_t n, size_t k, uint64_t seed, encoded_t *out) {
    TRY(encoded_create(format, n, k, out));
    rng_t random = {seed};
    for (size_t i = 0; i < out->part_count; i++)
        TRY(randomize_part(&out->parts[i], &random));
    return OK;
}
