/* Allocates and dequantizes encoded tensors. */
#include "weights/formats/encoded.h"

#include "base/parallel.h"
#include "base/simd.h"
#include "weights/formats/half.h"
#include "weights/formats/huge_pages.h"
#include "weights/formats/minifloat.h"

static status_t part_create(const part_shape_t *whole, size_t period, part_t *out) {
    part_shape_t held = *whole;
    held.n = period ? min_size(period, whole->n) : whole->n;
    const part_shape_t *shape = &held;
    const encoding_t *encoding = &shape->encoding;
    const size_t codes = saturating_product(shape->n, stored_cols(shape));
    const size_t scales = saturating_product(shape->n, groups_per_row(shape));
    out->shape = *whole;
    out->row_period = period;
    TRY(ALLOCATE(out->codes, saturating_product(codes, code_bytes(encoding))));
    prefer_huge_pages(out->codes, codes * code_bytes(encoding));
    TRY(ALLOCATE(out->scales, scales));
    prefer_huge_pages(out->scales, scales * sizeof(float));
    for (size_t i = 0; encoding->scaling == SCALE_NONE && i < scales; i++)
        out->scales[i] = 1;
    if (encoding->sparse)
        TRY(ALLOCATE(out->sparse_positions, codes));
    if (encoding->offsets) {
        TRY(ALLOCATE(out->offsets, scales));
        prefer_huge_pages(out->offsets, scales * sizeof(float));
    }
    const size_t super_blocks = shape->n * super_blocks_per_row(shape);
    if (super_blocks)
        TRY(ALLOCATE(out->super_scales, super_blocks));
    if (super_blocks && encoding->offsets)
        TRY(ALLOCATE(out->super_offsets, super_blocks));
    if (encoding->map == MAP_TABLE)
        TRY(ALLOCATE(out->tables, table_count(shape) << encoding->bits));
    if (encoding->gathered)
        TRY(ALLOCATE(out->gather_indices, shape->k));
    if (encoding->column_scaled)
        TRY(ALLOCATE(out->column_scales, shape->k));
    return OK;
}

status_t encoded_create_periodic(const format_t *format, size_t rows, size_t cols, size_t period,
                                 encoded_t *out) {
    part_shape_t shapes[MAX_PARTS];
    *out = (encoded_t){.format = *format, .rows = rows, .cols = cols};
    out->part_count = format_parts(format, rows, cols, shapes);
    for (size_t i = 0; i < out->part_count; i++)
        TRY(part_create(&shapes[i], period, &out->parts[i]));
    return OK;
}

status_t encoded_create(const format_t *format, size_t rows, size_t cols, encoded_t *out) {
    return encoded_create_periodic(format, rows, cols, 0, out);
}

void encoded_free(encoded_t *tensor) {
    for (size_t i = 0; i < tensor->part_count; i++) {
        const part_t *part = &tensor->parts[i];
        void *arrays[] = {part->codes,         part->sparse_positions, part->scales,
                          part->offsets,       part->tables,           part->gather_indices,
                          part->column_scales, part->super_scales,     part->super_offsets};
        for (size_t j = 0; j < COUNT_OF(arrays); j++)
            free(arrays[j]);
    }
    *tensor = (encoded_t){0};
}

encoded_t encoded_slice(const encoded_t *tensor, size_t first, size_t count) {
    encoded_t slice = *tensor;
    part_t *part = &slice.parts[0];
    const encoding_t *encoding = &part->shape.encoding;
    const size_t codes = first * stored_cols(&part->shape);
    const size_t groups = first * groups_per_row(&part->shape);
    const size_t super_blocks = first * super_blocks_per_row(&part->shape);
    slice.rows = part->shape.n = count;
    part->codes += codes * code_bytes(encoding);
    part->scales += groups;
    if (part->sparse_positions)
        part->sparse_positions += codes;
    if (part->offsets)
        part->offsets += groups;
    if (part->super_scales)
        part->super_scales += super_blocks;
    if (part->super_offsets)
        part->super_offsets += super_blocks;
    if (encoding->per_channel_tables)
        part->tables += first << encoding->bits;
    return slice;
}

void encoded_move(encoded_t *from, encoded_t *to) {
    encoded_free(to);
    *to = *from;
    *from = (encoded_t){0};
}

VECTORIZED static void map_wide_floats(const encoding_t *encoding, const void *codes, size_t count,
                                       float *values) {
    const uint16_t *halves = codes;
    if (encoding->bits == 32)
        memcpy(values, codes, count * sizeof *values);
    else if (encoding->exponent_bits == 5)
        for (size_t i = 0; i < count; i++)
            values[i] = f16_to_float(halves[i]);
    else
        for (size_t i = 0; i < count; i++)
            values[i] = bf16_to_float(halves[i]);
}

VECTORIZED static void map_codes(const part_t *part, size_t row, float *values) {
    const encoding_t *encoding = &part->shape.encoding;
    const size_t count = stored_cols(&part->shape);
    const uint8_t *codes = part->codes + row * count * code_bytes(encoding);
    if (is_wide_float(encoding)) {
        map_wide_floats(encoding, codes, count, values);
    } else if (encoding->map == MAP_AFFINE) {
        const int zero = zero_code(encoding);
        for (size_t i = 0; i < count; i++)
            values[i] = (float)(codes[i] - zero);
    } else {
        float built[MAX_TABLE_ENTRIES];
        const float *table = built;
        if (encoding->map == MAP_TABLE) {
            table = part->tables + (encoding->per_channel_tables ? row << encoding->bits : 0);
        } else {
            const minifloat_t type = minifloat_of(encoding);
            for (unsigned code = 0; code < 1u << encoding->bits; code++)
                built[code] = minifloat_decode(&type, code);
        }
        for (size_t i = 0; i < count; i++)
            values[i] = table[codes[i]];
    }
}

VECTORIZED static void apply_scales(const part_t *part, size_t row, float *values) {
    const size_t count = stored_cols(&part->shape), group = stored_group(&part->shape);
    const offset_type_t offsets = part->shape.encoding.offsets;
    size_t index = row * groups_per_row(&part->shape);
    for (size_t first = 0; first < count; first += group, index++) {
        const float zero = offsets == OFFSETS_ZERO_POINT ? part->offsets[index] : 0;
        const float offset = offsets == OFFSETS_FLOAT ? part->offsets[index] : 0;
        const float scale = part->scales[index];
        for (size_t i = first, last = min_size(first + group, count); i < last; i++)
            values[i] = scale * (values[i] - zero) + offset;
    }
}

/* The same two steps in one pass, for integers in groups of whole vectors. That is most quantized
 * checkpoints, whose every weight is read at least once. */
VECTORIZED static void dequantize_integer_groups(const part_t *part, size_t row,
                                                 float *restrict values) {
    const encoding_t *encoding = &part->shape.encoding;
    const size_t count = part->shape.k, group = encoding->group, groups = count / group;
    const uint8_t *restrict codes = part->codes + row * count;
    const float middle = (float)zero_code(encoding);
    for (size_t index = row * groups; index < (row + 1) * groups; index++) {
        const float zero = encoding->offsets == OFFSETS_ZERO_POINT ? part->offsets[index] : middle;
        const float offset = encoding->offsets == OFFSETS_FLOAT ? part->offsets[index] : 0;
        const float scale = part->scales[index];
        for (size_t done = 0; done < group; done += LANE_COUNT) {
            const int_lanes_t wide = {codes[0], codes[1], codes[2], codes[3],
                                      codes[4], codes[5], codes[6], codes[7]};
            const float_lanes_t weights =
                scale * (__builtin_convertvector(wide, float_lanes_t) - zero) + offset;
            memcpy(values, &weights, sizeof weights);
            codes += LANE_COUNT;
            values += LANE_COUNT;
        }
    }
}

static bool has_integer_groups(const part_shape_t *shape) {
    const encoding_t *encoding = &shape->encoding;
    return encoding->map == MAP_AFFINE && !encoding->sparse &&
           encoding->scaling == SCALE_PER_GROUP && encoding->group % LANE_COUNT == 0 &&
           shape->k % encoding->group == 0;
}

void part_dequantize_row(const part_t *part, size_t row, float *values) {
    if (has_integer_groups(&part->shape)) {
        dequantize_integer_groups(part, stored_row(part, row), values);
        return;
    }
    const size_t cols = part->shape.k, count = stored_cols(&part->shape);
    float lone_pair[2]; /* one column is stored as two */
    float *stored = count > cols ? lone_pair : values;
    row = stored_row(part, row);
    map_codes(part, row, stored);
    apply_scales(part, row, stored);
    if (!part->shape.encoding.sparse)
        return;
    /* From the end, so that spreading overwrites only what has been read. */
    const uint8_t *positions = part->sparse_positions + row * count;
    for (size_t pair = count / 2; pair-- > 0;) {
        float four[4] = {0};
        four[positions[2 * pair]] += stored[2 * pair];
        four[positions[2 * pair + 1]] += stored[2 * pair + 1];
        for (size_t i = 0; i < 4 && 4 * pair + i < cols; i++)
            values[4 * pair + i] = four[i];
    }
}

VECTORIZED static void add_multiple(float *restrict sum, const float *restrict row, float multiple,
                                    size_t count) {
    for (size_t i = 0; i < count; i++)
        sum[i] += multiple * row[i];
}

static status_t dequantize_low_rank(const encoded_t *tensor, size_t first, size_t last,
                                    float *values) {
    const size_t rank = tensor->format.inner_dim, cols = tensor->cols, rows = last - first;
    AUTO_FREE float *left = NULL;
    TRY(ALLOCATE(left, rows * rank + cols));
    float *right = left + rows * rank;
    for (size_t i = 0; i < rows; i++)
        part_dequantize_row(&tensor->parts[1], first + i, left + i * rank);
    memset(values, 0, rows * cols * sizeof *values);
    for (size_t k = 0; k < rank; k++) {
        part_dequantize_row(&tensor->parts[0], k, right);
        for (size_t i = 0; i < rows; i++)
            add_multiple(values + i * cols, right, left[i * rank + k], cols);
    }
    return OK;
}

/* Adds a row of a gathered part to the columns that its gather indices name. */
static void scatter_row(const part_t *part, size_t row, float *scratch, float *values) {
    part_dequantize_row(part, row, scratch);
    for (size_t i = 0; i < part->shape.k; i++)
        values[part->gather_indices[i]] += scratch[i];
}

status_t encoded_dequantize_rows(const encoded_t *tensor, size_t first, size_t last,
                                 float *values) {
    if (tensor->format.structure == STRUCTURE_LOW_RANK)
        return dequantize_low_rank(tensor, first, last, values);
    const part_t *base = &tensor->parts[0], *outliers = &tensor->parts[1];
    AUTO_FREE float *scratch = NULL;
    TRY(ALLOCATE(scratch, base->gather_indices ? tensor->cols : outliers->shape.k));
    for (size_t row = first; row < last; row++, values += tensor->cols) {
        if (base->gather_indices)
            scatter_row(base, row, scratch, memset(values, 0, tensor->cols * sizeof *values));
        else
            part_dequantize_row(base, row, values);
        for (size_t col = 0; base->column_scales && col < tensor->cols; col++)
            values[col] *= base->column_scales[col];
        if (tensor->format.structure == STRUCTURE_OUTLIERS)
            scatter_row(outliers, row, scratch, values);
    }
    return OK;
}

size_t encoded_rows_per_task(const encoded_t *tensor) {
    return max_size(grain_for(tensor->cols),
                    tensor->format.structure == STRUCTURE_LOW_RANK ? 16 : 1);
}

static status_t read_dequantized(const row_reader_t *reader, size_t first, size_t last,
                                 float *values) {
    return encoded_dequantize_rows(reader->context, first, last, values);
}

row_reader_t encoded_rows(const encoded_t *tensor) {
    return (row_reader_t){tensor->rows, tensor->cols, .read = read_dequantized, .context = tensor};
}

status_t encoded_dequantize(const encoded_t *tensor, matrix_t *out) {
    const row_reader_t reader = encoded_rows(tensor);
    return rows_read_all(&reader, out);
}
