/* Builds the patterned weights and activations. */
#include "tuner/verify/synthetic.h"

#include "base/random.h"
#include "weights/formats/half.h"
#include "weights/formats/minifloat.h"

typedef enum { SMALL_INTEGERS, ALL_LARGEST, ALL_MIN, ANYTHING } row_kind_t;

static row_kind_t kind_of(size_t row) {
    if (row == 1 || row == 2)
        return row == 1 ? ALL_LARGEST : ALL_MIN;
    return row % 2 ? ANYTHING : SMALL_INTEGERS;
}

/* Of a row of ANYTHING. Some are so small that most of their f16 scales or values are subnormal. */
static float size_of(size_t row) {
    return row % 6 == 5 ? 0x1p-15f : 1;
}

/* Never zero, so that a dropped term always shows. */
static float small_integer(rng_t *random) {
    static const float values[] = {-2, -1, 1, 2};
    return values[random_below(random, COUNT_OF(values))];
}

static void fill_table(const encoding_t *axes, float *table, rng_t *random) {
    const size_t count = (size_t)1 << axes->bits;
    for (size_t i = 0; i < count; i++) {
        const uint32_t kept_bits = UINT32_MAX << 8 * (4 - axes->table_bytes);
        if (axes->table_bytes == 1)
            table[i] = i < 2 ? 127 - 255 * (float)i : (float)random_below(random, 256) - 128;
        else
            table[i] = i % 2 ? float_from_bits(float_bits(random_gaussian(random)) & kept_bits)
                             : small_integer(random) * (float)(1 + i / 2 % 4);
    }
}

/* Gives the codes that a row of this kind draws from, and the largest magnitude of any code. */
static size_t list_codes(const encoding_t *axes, const float *table, row_kind_t kind,
                         uint8_t *codes, float *largest) {
    const minifloat_t type = axes->map == MAP_FLOAT ? minifloat_of(axes) : (minifloat_t){0};
    size_t count = 0;
    float best = 0;
    *largest = 0;
    for (unsigned code = 0; code < (axes->ternary ? 3 : 1u << axes->bits); code++) {
        const float value = axes->map == MAP_FLOAT   ? minifloat_decode(&type, code)
                            : axes->map == MAP_TABLE ? table[code]
                                                     : (float)code;
        if (!isfinite(value))
            continue;
        *largest = fmaxf(*largest, fabsf(value));
        const bool is_small =
            value == rintf(value) && (axes->map != MAP_FLOAT || fabsf(value) <= 8);
        if (kind == ANYTHING || (kind == SMALL_INTEGERS && is_small)) {
            codes[count++] = (uint8_t)code;
        } else if (kind != SMALL_INTEGERS &&
                   (!count || (kind == ALL_LARGEST ? value > best : value < best))) {
            codes[0] = (uint8_t)code;
            count = 1;
            best = value;
        }
    }
    return count;
}

static void fill_dense(const encoding_t *axes, size_t row, void *codes, size_t count,
                       rng_t *random) {
    const row_kind_t kind = kind_of(row);
    for (size_t i = 0; i < count; i++) {
        float value = kind == ALL_LARGEST ? 127 : -128;
        if (kind == SMALL_INTEGERS || kind == ANYTHING)
            value =
                kind == ANYTHING ? size_of(row) * random_gaussian(random) : small_integer(random);
        if (axes->bits == 32)
            ((float *)codes)[i] = value;
        else
            ((uint16_t *)codes)[i] =
                axes->exponent_bits == 5 ? f16_from_float(value) : bf16_from_float(value);
    }
}

static void fill_scales(part_t *out, size_t row, float largest_value, rng_t *random) {
    const encoding_t *axes = &out->shape.encoding;
    const row_kind_t kind = kind_of(row);
    const size_t groups = groups_per_row(&out->shape),
                 top = axes->sparse ? ((size_t)1 << axes->bits % 32) - 1 : UINT8_MAX;
    /* Brings wide float types down to where their products fit every output type. */
    const float unit = largest_value > 256 ? ldexpf(128, -ilogbf(largest_value)) : 1;
    for (size_t i = row * groups; axes->scaling != SCALE_NONE && i < (row + 1) * groups; i++) {
        const float scale = kind == SMALL_INTEGERS ? small_integer(random)
                            : kind == ANYTHING     ? size_of(row) * unit * small_integer(random) *
                                                     (float)(0.5 + random_uniform(random))
                                               : unit;
        out->scales[i] = round_scale(axes->scale_type, scale);
        if (axes->offsets == OFFSETS_FLOAT)
            out->offsets[i] = round_scale(axes->scale_type, 3 * small_integer(random) * scale);
        else if (axes->offsets) /* as far from an extreme row's codes as can be */
            out->offsets[i] = (float)(kind == ALL_LARGEST ? 0
                                      : kind == ALL_MIN   ? top
                                                          : random_below(random, top + 1));
    }
}

/* Multiplies a row's scales or offsets, which are so far the inner ones, by an outer level. */
static void add_outer_level(const part_shape_t *shape, size_t row, float *outer, float *products,
                            rng_t *random) {
    const size_t groups = groups_per_row(shape), outer_groups = super_blocks_per_row(shape);
    const bool is_free = kind_of(row) == ANYTHING;
    const float size = fmaxf(size_of(row) / 64, 0x1p-16f);
    outer += row * outer_groups;
    products += row * groups;
    for (size_t i = 0; i < outer_groups; i++)
        outer[i] = round_scale(SCALES_F16, is_free ? size * random_gaussian(random)
                                           : kind_of(row) == SMALL_INTEGERS ? small_integer(random)
                                                                            : 1);
    for (size_t i = 0; i < groups; i++)
        products[i] = outer[i * shape->encoding.group / SUPER_BLOCK_K] *
                      (is_free ? (float)random_below(random, 256) - 128 : products[i]);
}

static void fill_row(part_t *out, size_t row, rng_t *random) {
    const encoding_t *axes = &out->shape.encoding;
    const size_t count = stored_cols(&out->shape);
    uint8_t *codes = out->codes + row * count * code_bytes(axes);
    float largest = 1;
    if (is_wide_float(axes)) {
        fill_dense(axes, row, codes, count, random);
    } else {
        float *table = axes->per_channel_tables ? out->tables + (row << axes->bits) : out->tables;
        if (row < table_count(&out->shape))
            fill_table(axes, table, random);
        uint8_t choices[MAX_TABLE_ENTRIES] = {0};
        const size_t choice_count = list_codes(axes, table, kind_of(row), choices, &largest);
        for (size_t i = 0; i < count; i++)
            codes[i] = choices[random_below(random, max_size(choice_count, 1))];
    }
    fill_scales(out, row, largest, random);
    if (out->super_scales)
        add_outer_level(&out->shape, row, out->super_scales, out->scales, random);
    if (out->super_offsets)
        add_outer_level(&out->shape, row, out->super_offsets, out->offsets, random);
    for (size_t i = row * count; axes->sparse && i < (row + 1) * count; i += 2) {
        static const uint8_t pairs[][2] = {{0, 1}, {0, 2}, {0, 3}, {1, 2}, {1, 3}, {2, 3}};
        memcpy(out->sparse_positions + i, pairs[random_below(random, COUNT_OF(pairs))], 2);
    }
}

static void repeat_rows(void *array, size_t row_bytes, size_t rows) {
    for (size_t row = SYNTHETIC_PERIOD; array && row < rows; row++)
        memcpy((char *)array + row * row_bytes, (char *)array + row % SYNTHETIC_PERIOD * row_bytes,
               row_bytes);
}

static void repeat_period(part_t *out) {
    const part_shape_t *shape = &out->shape;
    const encoding_t *axes = &shape->encoding;
    repeat_rows(out->codes, stored_cols(shape) * code_bytes(axes), shape->n);
    repeat_rows(out->sparse_positions, stored_cols(shape), shape->n);
    repeat_rows(out->scales, groups_per_row(shape) * sizeof(float), shape->n);
    repeat_rows(out->offsets, groups_per_row(shape) * sizeof(float), shape->n);
    repeat_rows(out->super_scales, super_blocks_per_row(shape) * sizeof(float), shape->n);
    repeat_rows(out->super_offsets, super_blocks_per_row(shape) * sizeof(float), shape->n);
    if (axes->per_channel_tables)
        repeat_rows(out->tables, sizeof(float) << axes->bits, shape->n);
}

/* Columns where the activations have their anchors change places only with one another. */
static void shuffle_columns(uint32_t *columns, size_t count, rng_t *random) {
    for (size_t col = 1; col < count; col++) {
        size_t other = random_below(random, col + 1);
        if (col % 32 == 0)
            other -= other % 32;
        else if (other % 32 == 0)
            other++;
        const uint32_t moved = columns[col];
        columns[col] = columns[other];
        columns[other] = moved;
    }
}

static void fill_part(part_t *out, rng_t *random) {
    const part_shape_t *shape = &out->shape;
    for (size_t row = 0; row < min_size(shape->n, SYNTHETIC_PERIOD); row++)
        fill_row(out, row, random);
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

static status_t create_patterns(const format_t *subject, size_t rows, size_t cols, size_t period,
                                encoded_t *out) {
    TRY(encoded_create_periodic(subject, rows, cols, period, out));
    rng_t random = {2};
    for (size_t i = 0; i < out->part_count; i++)
        fill_part(&out->parts[i], &random);
    return OK;
}

status_t synthetic_weights(const format_t *subject, size_t rows, size_t cols, encoded_t *out) {
    return create_patterns(subject, rows, cols, 0, out);
}

status_t periodic_synthetic_weights(const format_t *subject, size_t rows, size_t cols,
                                    encoded_t *out) {
    return create_patterns(subject, rows, cols, SYNTHETIC_PERIOD, out);
}

/* A block whose peak is this has a scale of exactly 1, or a power of two. */
static float anchor_of(const activations_t *rounding) {
    if (rounding->kind == ACTIVATIONS_MINIFLOAT && rounding->type.scale_type != SCALES_POWER_OF_TWO)
        return fminf(minifloat_of(&rounding->type).max_value, 448);
    return rounding->kind == ACTIVATIONS_INT8 ? 127 : 2;
}

status_t synthetic_activations(size_t cols, const activations_t *rounding,
                               synthetic_inputs_t *out) {
    enum { INTEGER_ROWS = 2, EXTREME_ROWS = 2, GAUSSIAN_ROWS = 2, TIED_ROWS = 1, ZERO_ROWS = 1 };
    /* The first has a value that needs every bit of its type, and the last three are not finite. */
    const size_t hot[] = {1,   cols - 2, 3,   4,    15,   16, 31,       32, 63,       64,      255,
                          256, 511,      512, 1023, 1024, 0,  cols - 1, 0,  cols / 2, cols - 1};
    const size_t first_hot = INTEGER_ROWS + EXTREME_ROWS + GAUSSIAN_ROWS + TIED_ROWS + ZERO_ROWS;
    out->one_hot_tokens = COUNT_OF(hot);
    out->non_finite_tokens = 3;
    TRY(matrix_create(first_hot + COUNT_OF(hot), cols, &out->x));
    float *row = out->x.owned;
    rng_t random = {3};
    const float anchor = anchor_of(rounding);
    for (int i = 0; i < INTEGER_ROWS; i++, row += cols)
        for (size_t col = 0; col < cols; col++)
            row[col] =
                col % 32 ? small_integer(&random) : copysignf(anchor, small_integer(&random));
    /* Random signs would cancel, and hide an overflow. */
    for (int i = 0; i < EXTREME_ROWS; i++, row += cols)
        for (size_t col = 0; col < cols; col++)
            row[col] = i ? -anchor : anchor;
    random_fill_gaussian(&random, row, GAUSSIAN_ROWS * cols);
    row += GAUSSIAN_ROWS * cols;
    /* Values of seven bits, many of which lie halfway between two codes of any rounding. */
    for (size_t col = 0; col < cols; col++)
        row[col] = col % 32 ? float_binade(anchor) * ((float)random_below(&random, 255) - 127) / 128
                            : anchor;
    for (size_t i = 0; i < COUNT_OF(hot); i++)
        out->x.owned[(first_hot + i) * cols + min_size(hot[i], cols - 1)] = i ? anchor : anchor / 3;
    return OK;
}
