/* Loops over the scale groups of a part, in parallel. */
#include "weights/quantize/scale_groups.h"

#include <math.h>
#include <stdatomic.h>

#include "base/parallel.h"

/* A band is the rows that share their scales, and a block as many bands as are read at once. */
typedef struct {
    quant_source_t *source;
    scale_finder_t *finder;
    part_t *out;
    size_t block_rows, blocks, first_block;
    atomic_bool has_failed;
} group_loop_t;

VECTORIZED static void round_to_codes(const scale_group_t *group, const float *values, size_t count,
                                      uint8_t *codes) {
    const levels_t levels = group->levels;
    const float scale = group->scale, offset = group->offset;
    for (size_t i = 0; i < count; i += LANE_COUNT) {
        const float_lanes_t shifted = lanes_load(values + i, count - i) - offset;
        int_lanes_t rounded;
        nearest_levels(&levels, scale != 0 ? shifted / scale : lanes_broadcast(0), &rounded);
        const byte_lanes_t narrowed = __builtin_convertvector(rounded, byte_lanes_t);
        if (count - i >= LANE_COUNT)
            memcpy(codes + i, &narrowed, LANE_COUNT);
        else
            memcpy(codes + i, &narrowed, count - i);
    }
}

/* `values` is the whole row. */
static void store_group(part_t *out, const scale_group_t *group, const float *values, size_t row,
                        size_t col) {
    const size_t cols = stored_cols(&out->shape), group_size = stored_group(&out->shape);
    const size_t index = row * divide_up(cols, group_size) + col / group_size;
    out->scales[index] = group->scale;
    if (out->offsets)
        out->offsets[index] = group->encoding->offsets == OFFSETS_FLOAT
                                  ? group->offset
                                  : (float)group->levels.zero_point;
    round_to_codes(group, values + col, min_size(group_size, cols - col),
                   out->codes + row * cols + col);
}

/* The fields that are the same for every group in the band that begins at `first_row`. */
static scale_group_t init_group(const quant_source_t *source, const part_t *out, size_t first_row) {
    const encoding_t *encoding = &out->shape.encoding;
    float *table =
        encoding->per_channel_tables ? out->tables + (first_row << encoding->bits) : out->tables;
    return (scale_group_t){.encoding = encoding,
                           .precision = source->precision,
                           .table = table,
                           .levels = levels_of(encoding, table),
                           .scale = out->scales[first_row * groups_per_row(&out->shape)]};
}

/* Fixes the factor that the groups of one super-block share. It leaves room for scales that clip
 * nothing on either side of the levels. */
static float choose_super_scale(const levels_t *levels, const matrix_t *band, size_t row,
                                size_t col, part_t *out) {
    static const float headroom = 1.2f;
    const float absmax =
        value_absmax(band->values + col, min_size(SUPER_BLOCK_K, band->cols - col));
    const float largest_scale = headroom * fabsf(scale_to_longer_side(levels, absmax));
    /* Rounded up, since in f16 it is often subnormal. */
    const float super = round_scale(SCALES_F16, largest_scale / INT8_MAX + 0x1p-25f);
    return out->super_scales[row * super_blocks_per_row(&out->shape) + col / SUPER_BLOCK_K] = super;
}

/* Where a group's values are not contiguous, `gathered` has room for them. */
static bool quantize_band(const group_loop_t *loop, size_t first_row, const matrix_t *band,
                          float *gathered) {
    const size_t group_size = stored_group(&loop->out->shape);
    const float *importance = band->rows == 1 ? loop->source->importance : NULL;
    scale_group_t prototype = init_group(loop->source, loop->out, first_row);
    for (size_t col = 0; col < band->cols; col += group_size) {
        const size_t width = min_size(group_size, band->cols - col);
        if (loop->out->super_scales && col % SUPER_BLOCK_K == 0)
            prototype.super_scale =
                choose_super_scale(&prototype.levels, band, first_row, col, loop->out);
        scale_group_t group = prototype;
        group.values = gathered ? gathered : band->values + col;
        group.importance = importance ? importance + col : NULL;
        group.count = band->rows * width;
        for (size_t i = 0; gathered && i < band->rows; i++)
            memcpy(gathered + i * width, matrix_row(band, i) + col, width * sizeof *gathered);
        value_range(group.values, group.count, &group.min, &group.max);
        if (!loop->finder(&group))
            return false;
        for (size_t i = 0; i < band->rows; i++)
            store_group(loop->out, &group, matrix_row(band, i), first_row + i, col);
    }
    return true;
}

static status_t quantize_blocks(void *context, size_t first, size_t last) {
    group_loop_t *loop = context;
    const row_reader_t *weights = &loop->source->weights;
    const part_shape_t *shape = &loop->out->shape;
    const size_t height = rows_per_scale(shape);
    for (size_t i = first; i < last && !loop->has_failed; i++) {
        const size_t first_row = (loop->first_block + i) % loop->blocks * loop->block_rows;
        SCOPED(matrix_free) matrix_t block = {0};
        AUTO_FREE float *gathered = NULL;
        TRY(rows_read(weights, first_row, min_size(first_row + loop->block_rows, weights->rows),
                      &block));
        if (height > 1)
            TRY(ALLOCATE(gathered, height * stored_group(shape)));
        for (size_t row = 0; row < block.rows && !loop->has_failed; row += height) {
            const matrix_t band = {min_size(height, block.rows - row), block.cols,
                                   matrix_row(&block, row), NULL};
            if (!quantize_band(loop, first_row + row, &band, gathered) &&
                !atomic_exchange(&loop->has_failed, true))
                loop->source->inexact_row = first_row + row;
        }
    }
    return OK;
}

bool scale_group_all_of(const scale_group_t *group, scale_group_predicate_t *predicate,
                        void *context) {
    whole_tensor_t *tensor = group->whole_tensor;
    if (!predicate(group, context))
        return false;
    if (!tensor)
        return true;
    SCOPED(row_cursor_free) row_cursor_t cursor = {.reader = tensor->rows};
    scale_group_t chunk = *group;
    chunk.count = tensor->rows->cols;
    for (size_t row = group->count / chunk.count; row < tensor->rows->rows; row++) {
        if (tensor->status == OK)
            tensor->status = row_cursor_get(&cursor, row, &chunk.values);
        if (tensor->status != OK || !predicate(&chunk, context))
            return false;
    }
    return true;
}

typedef struct {
    const scale_group_t *group;
    part_t *out;
} group_store_t;

static status_t store_block(void *context, size_t first, const matrix_t *block) {
    const group_store_t *store = context;
    for (size_t i = 0; i < block->rows; i++)
        store_group(store->out, store->group, matrix_row(block, i), first + i, 0);
    return OK;
}

static status_t quantize_per_tensor(const quant_source_t *source, scale_finder_t *finder,
                                    part_t *out, bool *complete) {
    const row_reader_t *weights = &source->weights;
    SCOPED(matrix_free) matrix_t first_rows = {0};
    TRY(rows_read(weights, 0,
                  min_size(divide_up(MAX_ESTIMATE_VALUES, weights->cols), weights->rows),
                  &first_rows));
    whole_tensor_t tensor = {weights, OK};
    scale_group_t group = init_group(source, out, 0);
    group.values = first_rows.values;
    group.count = first_rows.rows * first_rows.cols;
    group.whole_tensor = &tensor;
    group.min = source->min;
    group.max = source->max;
    *complete = !finder || finder(&group);
    TRY(tensor.status);
    return *complete ? rows_for_each_block(weights, store_block, &(group_store_t){&group, out})
                     : OK;
}

status_t quantize_scale_groups(quant_source_t *source, scale_finder_t *finder, part_t *out,
                               bool *complete) {
    if (out->shape.encoding.scaling == SCALE_PER_TENSOR)
        return quantize_per_tensor(source, finder, out, complete);
    const size_t block_rows =
        round_up(rows_per_block(&source->weights), rows_per_scale(&out->shape));
    group_loop_t loop = {.source = source,
                         .finder = finder,
                         .out = out,
                         .block_rows = block_rows,
                         .blocks = divide_up(source->weights.rows, block_rows),
                         .first_block = source->inexact_row / block_rows};
    TRY(parallel_ranges(loop.blocks, 1, quantize_blocks, &loop));
    *complete = !loop.has_failed;
    return OK;
}
