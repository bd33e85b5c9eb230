/* Builds the synthetic weights and activations. */
#include "tuner/verify/synthetic.h"

#include "base/random.h"
#include "weights/formats/half.h"
#include "weights/formats/minifloat.h"

typedef enum { SMALL_INTEGERS, ALL_MAX, ALL_MIN, RANDOM_CODES } channel_kind_t;

static channel_kind_t kind_of(size_t channel) {
    if (channel == 1 || channel == 2)
        return channel == 1 ? ALL_MAX : ALL_MIN;
    return channel % 2 ? RANDOM_CODES : SMALL_INTEGERS;
}

/* Of a row of RANDOM_CODES. Some are so small that most of their f16 scales or values are
 * subnormal. */
static float magnitude_of(size_t channel) {
    return channel % 6 == 5 ? 0x1p-15f : 1;
}

/* Never zero, so that a dropped term always shows. */
static float small_integer(rng_t *random) {
    static const float values[] = {-2, -1, 1, 2};
    return values[random_below(random, COUNT_OF(values))];
}

static void fill_table(const encoding_t *encoding, float *table, rng_t *random) {
    const size_t count = (size_t)1 << encoding->bits;
    for (size_t i = 0; i < count; i++) {
        const uint32_t kept_bits = UINT32_MAX << 8 * (4 - encoding->table_bytes);
        if (encoding->table_bytes == 1)
            table[i] = i < 2 ? 127 - 255 * (float)i : (float)random_below(random, 256) - 128;
        else
            table[i] = i % 2 ? float_from_bits(float_bits(random_gaussian(random)) & kept_bits)
                             : small_integer(random) * (float)(1 + i / 2 % 4);
    }
}

/* Gives the codes that a row of this kind draws from, and the largest magnitude of any code. */
static size_t list_codes(const encoding_t *encoding, const float *table, channel_kind_t kind,
                         uint8_t *codes, float *largest) {
    const minifloat_t type = encoding->map == MAP_FLOAT ? minifloat_of(encoding) : (minifloat_t){0};
    size_t count = 0;
    float best = 0;
    *largest = 0;
    for (unsigned code = 0; code < (encoding->ternary ? 3 : 1u << encoding->bits); code++) {
        const float value = encoding->map == MAP_FLOAT   ? minifloat_decode(&type, code)
                            : encoding->map == MAP_TABLE ? table[code]
                                                         : (float)code;
        if (!isfinite(value))
            continue;
        *largest = fmaxf(*largest, fabsf(value));
        const bool is_small =
            value == rintf(value) && (encoding->map != MAP_FLOAT || fabsf(value) <= 8);
        if (kind == RANDOM_CODES || (kind == SMALL_INTEGERS && is_small)) {
            codes[count++] = (uint8_t)code;
        } else if (kind != SMALL_INTEGERS &&
                   (!count || (kind == ALL_MAX ? value > best : value < best))) {
            codes[0] = (uint8_t)code;
            count = 1;
            best = value;
        }
    }
    return count;
}

static void fill_dense(const encoding_t *encoding, size_t channel, void *codes, size_t count,
                       rng_t *random) {
    const channel_kind_t kind = kind_of(channel);
    for (size_t i = 0; i < count; i++) {
        float value = kind == ALL_MAX ? 127 : -128;
        if (kind == SMALL_INTEGERS || kind == RANDOM_CODES)
            value = kind == RANDOM_CODES ? magnitude_of(channel) * random_gaussian(random)
                                         : small_integer(random);
        if (encoding->bits == 32)
            ((float *)codes)[i] = value;
        else
            ((uint16_t *)codes)[i] =
                encoding->exponent_bits == 5 ? f16_from_float(value) : bf16_from_float(value);
    }
}

static void fill_scales(part_t *out, size_t channel, float max_code_value, rng_t *random) {
    const encoding_t *encoding = &out->shape.encoding;
    const channel_kind_t kind = kind_of(channel);
    const size_t groups = groups_per_row(&out->shape),
                 top = encoding->sparse ? ((size_t)1 << encoding->bits % 32) - 1 : UINT8_MAX;
    /* Brings wide float types down to where their products fit every output type. */
    const float unit = max_code_value > 256 ? ldexpf(128, -ilogbf(max_code_value)) : 1;
    for (size_t i = channel * groups; encoding->scaling != SCALE_NONE && i < (channel + 1) * groups;
         i++) {
        const float scale = kind == SMALL_INTEGERS ? small_integer(random)
                            : kind == RANDOM_CODES
                                ? magnitude_of(channel) * unit * small_integer(random) *
                                      (float)(0.5 + random_uniform(random))
                                : unit;
        out->scales[i] = round_scale(encoding->scale_type, scale);
        if (encoding->offsets == OFFSETS_FLOAT)
            out->offsets[i] = round_scale(encoding->scale_type, 3 * small_integer(random) * scale);
        else if (encoding->offsets) /* as far from an extreme row's codes as can be */
            out->offsets[i] = (float)(kind == ALL_MAX   ? 0
                                      : kind == ALL_MIN ? top
                                                        : random_below(random, top + 1));
    }
}

/* Multiplies a row's scales or offsets, which are so far the inner ones, by an outer level. */
static void add_outer_level(const part_shape_t *shape, size_t channel, float *outer,
                            float *products, rng_t *random) {
    const size_t groups = groups_per_row(shape), outer_groups = super_blocks_per_row(shape);
    const bool is_random = kind_of(channel) == RANDOM_CODES;
    const float size = fmaxf(magnitude_of(channel) / 64, 0x1p-16f);
    outer += channel * outer_groups;
    products += channel * groups;
    for (size_t i = 0; i < outer_groups; i++)
        outer[i] =
            round_scale(SCALES_F16, is_random ? size * random_gaussian(random)
                                    : kind_of(channel) == SMALL_INTEGERS ? small_integer(random)
                                                                         : 1);
    for (size_t i = 0; i < groups; i++)
        products[i] = outer[i * shape->encoding.group / SUPER_BLOCK_K] *
                      (is_random ? (float)random_below(random, 256) - 128 : products[i]);
}

static void fill_channel(part_t *out, size_t channel, rng_t *random) {
    const encoding_t *encoding = &out->shape.encoding;
    const size_t count = stored_cols(&out->shape);
    uint8_t *codes = out->codes + channel * count * code_bytes(encoding);
    float largest = 1;
    if (is_wide_float(encoding)) {
        fill_dense(encoding, channel, codes, count, random);
    } else {
        float *table =
            encoding->per_channel_tables ? out->tables + (channel << encoding->bits) : out->tables;
        if (channel < table_count(&out->shape))
            fill_table(encoding, table, random);
        uint8_t choices[MAX_TABLE_ENTRIES] = {0};
        const size_t choice_count =
            list_codes(encoding, table, kind_of(channel), choices, &largest);
        for (size_t i = 0; i < count; i++)
            codes[i] = choices[random_below(random, max_size(choice_count, 1))];
    }
    fill_scales(out, channel, largest, random);
    if (out->super_scales)
        add_outer_level(&out->shape, channel, out->super_scales, out->scales, random);
    if (out->super_offsets)
        add_outer_level(&out->shape, channel, out->super_offsets, out->offsets, random);
    for (size_t i = channel * count; encoding->sparse && i < (channel + 1) * count; i += 2) {
        static const uint8_t pairs[][2] = {{0, 1}, {0, 2}, {0, 3}, {1, 2}, {1, 3}, {2, 3}};
        memcpy(out->sparse_positions + i, pairs[random_below(random, COUNT_OF(pairs))], 2);
    }
}

static void repeat_channels(void *array, size_t channel_bytes, size_t n) {
    for (size_t channel = SYNTHETIC_PERIOD; array && channel < n; channel++)
        memcpy((char *)array + channel * channel_bytes,
               (char *)array + channel % SYNTHETIC_PERIOD * channel_bytes, channel_bytes);
}

static void repeat_period(part_t *out) {
    const part_shape_t *shape = &out->shape;
    const encoding_t *encoding = &shape->encoding;
    repeat_channels(out->codes, stored_cols(shape) * code_bytes(encoding), shape->n);
    repeat_channels(out->sparse_positions, stored_cols(shape), shape->n);
    repeat_channels(out->scales, groups_per_row(shape) * sizeof(float), shape->n);
    repeat_channels(out->offsets, groups_per_row(shape) * sizeof(float), shape->n);
    repeat_channels(out->super_scales, super_blocks_per_row(shape) * sizeof(float), shape->n);
    repeat_channels(out->super_offsets, super_blocks_per_row(shape) * sizeof(float), shape->n);
    if (encoding->per_channel_tables)
        repeat_channels(out->tables, sizeof(float) << encoding->bits, shape->n);
}

/* Columns where the activations have their anchors change places only with one another. */
static void shuffle_columns(uint32_t *columns, size_t count, rng_t *random) {
    for (size_t col = 1; col < count; col++) {
        size_t swapped = random_below(random, col + 1);
        if (col % 32 == 0)
            swapped -= swapped % 32;
        else if (swapped % 32 == 0)
            swapped++;
        const uint32_t moved = columns[col];
        columns[col] = columns[swapped];
        columns[swapped] = moved;
    }
}

static void fill_part(part_t *out, rng_t *random) {
    const part_shape_t *shape = &out->shape;
    for (size_t channel = 0; channel < min_size(shape->n, SYNTHETIC_PERIOD); channel++)
        fill_channel(out, channel, random);
    if (!out->row_period)
        repeat_period(out);
    for (size_t col = 0; col < shape->k; col++) {
        if (out->gather_indices) /* spread so as to end at the last column */
            out->gather_indices[col] = (uint32_t)((col + 1) * shape->input_k / shape->k - 1);
        if (out->column_scales) /* 1 where the activations have their anchors */
            out->column_scales[col] = col % 32 ? small_integer(random) : 1;
    }
    if (out->gather_indices)
        shuffle_columns(out->gather_indices, shape->k, random);
}

static status_t create_synthetic(const format_t *format, size_t n, size_t k, size_t period,
                                 encoded_t *out) {
    TRY(encoded_create_periodic(format, n, k, period, out));
    rng_t random = {2};
    for (size_t i = 0; i < out->part_count; i++)
        fill_part(&out->parts[i], &random);
    return OK;
}

status_t synthetic_weights(const format_t *format, size_t n, size_t k, encoded_t *out) {
    return create_synthetic(format, n, k, 0, out);
}

status_t periodic_synthetic_weights(const format_t *format, size_t n, size_t k, encoded_t *out) {
    return create_synthetic(format, n, k, SYNTHETIC_PERIOD, out);
}

/* A block whose peak is this has a scale of exactly 1, or a power of two. */
static float anchor_of(const activations_t *activations) {
    if (activations->kind == ACTIVATIONS_MINIFLOAT &&
        activations->type.scale_type != SCALES_POWER_OF_TWO)
        return fminf(minifloat_of(&activations->type).max_value, 448);
    return activations->kind == ACTIVATIONS_INT8 ? 127 : 2;
}

status_t synthetic_activations(size_t k, const activations_t *activations,
                               synthetic_inputs_t *out) {
    enum {
        INTEGER_TOKENS = 2,
        EXTREME_TOKENS = 2,
        GAUSSIAN_TOKENS = 2,
        TIED_TOKENS = 1,
        ZERO_TOKENS = 1
    };
    /* The first has a value that needs every bit of its type, and the last three are not finite. */
    const size_t hot[] = {1,   k - 2, 3,   4,    15,   16, 31,    32, 63,    64,   255,
                          256, 511,   512, 1023, 1024, 0,  k - 1, 0,  k / 2, k - 1};
    const size_t first_hot =
        INTEGER_TOKENS + EXTREME_TOKENS + GAUSSIAN_TOKENS + TIED_TOKENS + ZERO_TOKENS;
    out->one_hot_tokens = COUNT_OF(hot);
    out->non_finite_tokens = 3;
    TRY(matrix_create(first_hot + COUNT_OF(hot), k, &out->x));
    float *x_row = out->x.owned;
    rng_t random = {3};
    const float anchor = anchor_of(activations);
    for (int i = 0; i < INTEGER_TOKENS; i++, x_row += k)
        for (size_t col = 0; col < k; col++)
            x_row[col] =
                col % 32 ? small_integer(&random) : copysignf(anchor, small_integer(&random));
    /* Random signs would cancel, and hide an overflow. int16's largest code is just under its
     * anchor. */
    const float extreme = activations->kind == ACTIVATIONS_INT16 ? nextafterf(anchor, 0) : anchor;
    for (int i = 0; i < EXTREME_TOKENS; i++, x_row += k)
        for (size_t col = 0; col < k; col++)
            x_row[col] = i ? -extreme : extreme;
    random_fill_gaussian(&random, x_row, GAUSSIAN_TOKENS * k);
    x_row += GAUSSIAN_TOKENS * k;
    /* Many of these values lie halfway between two codes. */
    const size_t steps = activations->kind == ACTIVATIONS_INT16  ? 2048
                         : activations->kind == ACTIVATIONS_BF16 ? 512
                                                                 : 128;
    for (size_t col = 0; col < k; col++)
        x_row[col] = col % 32
                         ? float_binade(anchor) *
                               ((float)random_below(&random, 2 * steps - 1) - (float)(steps - 1)) /
                               (float)steps
                         : anchor;
    for (size_t i = 0; i < COUNT_OF(hot); i++)
        out->x.owned[(first_hot + i) * k + min_size(hot[i], k - 1)] = i ? anchor : anchor / 3;
    return OK;
}
