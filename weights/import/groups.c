/* Works out a checkpoint's groups, and copies its scales. */
#include "weights/import/groups.h"

#include "base/parallel.h"

enum { GROUP_UNIT = 16 };

size_t group_size(size_t length, size_t count, size_t stated) {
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

encoding_t integer_groups(size_t bits, size_t group, size_t cols) {
    return (encoding_t){.bits = (unsigned)bits,
                        .map = MAP_AFFINE,
                        .scaling = group < cols ? SCALE_PER_GROUP : SCALE_PER_CHANNEL,
                        .group = group < cols ? (unsigned)group : 0};
}

encoding_t table_groups(size_t bits, size_t group) {
    return (encoding_t){.bits = (unsigned)bits,
                        .map = MAP_TABLE,
                        .table_bytes = sizeof(float),
                        .scaling = SCALE_PER_GROUP,
                        .group = (unsigned)group};
}

/* A stable sort by group. With no group overfull and every column placed, all of them are full. */
static status_t order_columns(const stored_tensor_t *g_idx, part_t *to) {
    const size_t cols = to->shape.k, group = stored_group(&to->shape);
    const size_t groups = groups_per_row(&to->shape);
    AUTO_FREE size_t *filled = NULL;
    TRY(ALLOCATE(filled, groups));
    for (size_t col = 0; col < cols; col++) {
        const int64_t number = piece_integer(g_idx, col);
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
        to->gather_indices[at] = (uint32_t)col;
    }
    return OK;
}

status_t create_grouped(const layer_t *self, encoding_t axes, const stored_tensor_t *g_idx,
                        encoded_t *out) {
    axes.gathered = g_idx;
    TRY(encoded_create(&(format_t){.base = axes}, self->rows, self->cols, out));
    return g_idx ? order_columns(g_idx, &out->parts[0]) : OK;
}

typedef struct {
    const number_grid_t *from;
    const part_shape_t *shape;
    float *values;
} spreading_t;

static status_t spread_rows(void *context, size_t first, size_t last) {
    const spreading_t *job = context;
    const number_grid_t *from = job->from;
    const size_t groups = groups_per_row(job->shape), group = job->shape->encoding.group;
    for (size_t row = first; row < last; row++)
        for (size_t i = 0; i < groups; i++)
            job->values[row * groups + i] =
                piece_number(&from->numbers, row / from->block_rows * from->row_pitch +
                                                 i * group / from->block_cols * from->col_pitch);
    return OK;
}

status_t spread_grid(const number_grid_t *from, const part_shape_t *shape, float *values) {
    return parallel_ranges(shape->n, grain_for(groups_per_row(shape)), spread_rows,
                           &(spreading_t){from, shape, values});
}

void tighten(encoded_t *tensor) {
    part_t *subject = &tensor->parts[0];
    encoding_t *axes = &subject->shape.encoding;
    const float middle = (float)(1u << (axes->bits - 1));
    bool are_halves = axes->scaling == SCALE_PER_GROUP && axes->scale_type == SCALES_F32;
    bool is_symmetric = subject->offsets, is_in_order = subject->gather_indices;
    for (size_t i = 0, count = scale_count(subject); i < count; i++) {
        are_halves =
            are_halves && round_scale(SCALES_F16, subject->scales[i]) == subject->scales[i];
        is_symmetric = is_symmetric && subject->offsets[i] == middle;
    }
    for (size_t col = 0; is_in_order && col < tensor->cols; col++)
        is_in_order = subject->gather_indices[col] == col;
    if (are_halves)
        axes->scale_type = SCALES_F16;
    if (is_symmetric) {
        free(subject->offsets);
        subject->offsets = NULL;
        axes->offsets = OFFSETS_NONE;
    }
    if (is_in_order) {
        free(subject->gather_indices);
        subject->gather_indices = NULL;
        axes->gathered = false;
    }
    tensor->format.base = *axes;
}

/* Scales of two levels and powers of two cannot take it, so there it goes with the columns. */
status_t multiply_encoded(encoded_t *tensor, float multiplier) {
    part_t *only = &tensor->parts[0];
    encoding_t *axes = &only->shape.encoding;
    if (axes->scale_type == SCALES_TWO_LEVEL || axes->scale_type == SCALES_POWER_OF_TWO) {
        TRY(ALLOCATE(only->column_scales, tensor->cols));
        for (size_t col = 0; col < tensor->cols; col++)
            only->column_scales[col] = multiplier;
        axes->column_scaled = true;
    } else {
        for (size_t i = 0, count = scale_count(only); i < count; i++) {
            only->scales[i] *= multiplier;
            if (axes->offsets == OFFSETS_FLOAT)
                only->offsets[i] *= multiplier;
        }
        axes->scale_type = SCALES_F32;
    }
    tensor->format.base = *axes;
    return OK;
}
