/* Works out a checkpoint's groups, and copies its scales. */
#include "weights/import/groups.h"

#include "base/parallel.h"

enum { GROUP_UNIT = 16 };

size_t infer_group_size(size_t length, size_t count, size_t stated) {
    if (count == 1)
        return length;
    if (stated && divide_up(length, stated) == count)
        return stated;
    for (size_t size = 1; size < length; size *= 2)
        if (divide_up(length, size) == count)
            return size;
    return length % count ? 0 : length / count;
}

status_t require_group(size_t group, size_t cols) {
    if (group < cols && group % GROUP_UNIT)
        return FAIL(BAD_INPUT,
                    "its scales are for groups of %zu, and formats hold only multiples of %d; "
                    "quantize it with such a group, or save it dequantized",
                    group, GROUP_UNIT);
    return OK;
}

encoding_t grouped_integer_encoding(size_t bits, size_t group, size_t cols) {
    return (encoding_t){.bits = (unsigned)bits,
                        .map = MAP_AFFINE,
                        .scaling = group < cols ? SCALE_PER_GROUP : SCALE_PER_CHANNEL,
                        .group = group < cols ? (unsigned)group : 0};
}

encoding_t grouped_table_encoding(size_t bits, size_t group) {
    return (encoding_t){.bits = (unsigned)bits,
                        .map = MAP_TABLE,
                        .table_bytes = sizeof(float),
                        .scaling = SCALE_PER_GROUP,
                        .group = (unsigned)group};
}

/* A stable sort by group. With no group overfull and every column placed, all of them are full. */
static status_t order_columns(const stored_tensor_t *g_idx, part_t *part) {
    const size_t cols = part->shape.k, group = stored_group(&part->shape);
    const size_t groups = groups_per_row(&part->shape);
    AUTO_FREE size_t *filled = NULL;
    TRY(ALLOCATE(filled, groups));
    for (size_t col = 0; col < cols; col++) {
        const int64_t number = tensor_integer_at(g_idx, col);
        if (number < 0 || (size_t)number >= groups)
            return FAIL(BAD_INPUT,
                        "%s puts column %zu in group %lld of %zu; export the checkpoint again",
                        g_idx->name, col, (long long)number, groups);
        const size_t at = (size_t)number * group + filled[number]++;
        if (filled[number] > group || at >= cols)
            return FAIL(BAD_INPUT,
                        "%s makes groups of unequal sizes, which no format holds; save the model "
                        "dequantized",
                        g_idx->name);
        part->gather_indices[at] = (uint32_t)col;
    }
    return OK;
}

status_t create_grouped(const layer_t *layer, encoding_t encoding, const stored_tensor_t *g_idx,
                        encoded_t *out) {
    encoding.gathered = g_idx;
    TRY(encoded_create(&(format_t){.base = encoding}, layer->rows, layer->cols, out));
    return g_idx ? order_columns(g_idx, &out->parts[0]) : OK;
}

typedef struct {
    const scale_grid_t *from;
    const part_shape_t *shape;
    float *values;
} broadcast_job_t;

static status_t broadcast_rows(void *context, size_t first, size_t last) {
    const broadcast_job_t *job = context;
    const scale_grid_t *grid = job->from;
    const size_t groups = groups_per_row(job->shape), group = job->shape->encoding.group;
    for (size_t row = first; row < last; row++)
        for (size_t i = 0; i < groups; i++)
            job->values[row * groups + i] =
                tensor_float_at(&grid->tensor, row / grid->block_rows * grid->row_pitch +
                                                   i * group / grid->block_cols * grid->col_pitch);
    return OK;
}

status_t broadcast_scale_grid(const scale_grid_t *grid, const part_shape_t *shape, float *values) {
    return parallel_ranges(shape->n, grain_for(groups_per_row(shape)), broadcast_rows,
                           &(broadcast_job_t){grid, shape, values});
}

static bool is_f16(float value) {
    return round_scale(SCALES_F16, value) == value;
}

void simplify_storage(encoded_t *tensor) {
    part_t *part = &tensor->parts[0];
    encoding_t *encoding = &part->shape.encoding;
    const float middle = (float)(1u << (encoding->bits - 1));
    bool are_16bit = encoding->scaling == SCALE_PER_GROUP && encoding->scale_type == SCALES_F32;
    const bool has_float_offsets = encoding->offsets == OFFSETS_FLOAT;
    bool is_symmetric = encoding->offsets == OFFSETS_ZERO_POINT, is_in_order = part->gather_indices;
    for (size_t i = 0, count = scale_count(part); i < count; i++) {
        are_16bit = are_16bit && is_f16(part->scales[i]) &&
                    (!has_float_offsets || is_f16(part->offsets[i]));
        is_symmetric = is_symmetric && part->offsets[i] == middle;
    }
    for (size_t col = 0; is_in_order && col < tensor->cols; col++)
        is_in_order = part->gather_indices[col] == col;
    if (are_16bit)
        encoding->scale_type = SCALES_F16;
    if (is_symmetric) {
        free(part->offsets);
        part->offsets = NULL;
        encoding->offsets = OFFSETS_NONE;
    }
    if (is_in_order) {
        free(part->gather_indices);
        part->gather_indices = NULL;
        encoding->gathered = false;
    }
    tensor->format.base = *encoding;
}

/* Scales of two levels and powers of two cannot take it, so there it goes with the columns. */
status_t multiply_encoded(encoded_t *tensor, float multiplier) {
    part_t *part = &tensor->parts[0];
    encoding_t *encoding = &part->shape.encoding;
    if (encoding->scale_type == SCALES_TWO_LEVEL || encoding->scale_type == SCALES_POWER_OF_TWO) {
        TRY(ALLOCATE(part->column_scales, tensor->cols));
        for (size_t col = 0; col < tensor->cols; col++)
            part->column_scales[col] = multiplier;
        encoding->column_scaled = true;
    } else {
        for (size_t i = 0, count = scale_count(part); i < count; i++) {
            part->scales[i] *= multiplier;
            if (encoding->offsets == OFFSETS_FLOAT)
                part->offsets[i] *= multiplier;
        }
        encoding->scale_type = SCALES_F32;
    }
    tensor->format.base = *encoding;
    return OK;
}
