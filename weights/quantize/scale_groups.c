/* Walks the cells of a part. */
#include "weights/quantize/scale_groups.h"

#include <stdatomic.h>

#include "base/parallel.h"

/* A band is the rows that share their scales, and a block as many bands as are read at once. */
typedef struct {
    quant_source_t *from;
    scale_finder_t *rule;
    part_t *out;
    size_t block_rows, blocks, first_block;
    atomic_bool gave_up;
} walk_t;

VECTORIZED static void round_values(const scale_group_t *decided, const float *values, size_t count,
                                    uint8_t *codes) {
    const levels_t set = decided->levels;
    const float scale = decided->scale, offset = decided->offset;
    for (size_t i = 0; i < count; i += LANE_COUNT) {
        const float_lanes_t shifted = lanes_load(values + i, count - i) - offset;
        int_lanes_t rounded;
        nearest_levels(&set, scale != 0 ? shifted / scale : lanes_broadcast(0), &rounded);
        const byte_lanes_t narrowed = __builtin_convertvector(rounded, byte_lanes_t);
        if (count - i >= LANE_COUNT)
            memcpy(codes + i, &narrowed, LANE_COUNT);
        else
            memcpy(codes + i, &narrowed, count - i);
    }
}

/* `values` is the whole row. */
static void store_cell(part_t *out, const scale_group_t *decided, const float *values, size_t row,
                       size_t col) {
    const size_t cols = stored_cols(&out->shape), group = stored_group(&out->shape);
    const size_t index = row * divide_up(cols, group) + col / group;
    out->scales[index] = decided->scale;
    if (out->offsets)
        out->offsets[index] = decided->encoding->offsets == OFFSETS_FLOAT
                                  ? decided->offset
                                  : (float)decided->levels.zero_point;
    round_values(decided, values + col, min_size(group, cols - col), out->codes + row * cols + col);
}

/* What the cells of the band that begins at row `top` have in common. */
static scale_group_t blank_cell(const quant_source_t *from, const part_t *out, size_t top) {
    const encoding_t *axes = &out->shape.encoding;
    float *table = axes->per_channel_tables ? out->tables + (top << axes->bits) : out->tables;
    return (scale_group_t){.encoding = axes,
                           .precision = from->precision,
                           .table = table,
                           .levels = levels_of(axes, table),
                           .scale = out->scales[top * groups_per_row(&out->shape)]};
}

/* Where a cell's values are not adjacent, `gathered` has room for them. */
static bool encode_band(const walk_t *job, size_t top, const matrix_t *band, float *gathered) {
    const size_t group = stored_group(&job->out->shape);
    const float *importance = band->rows == 1 ? job->from->importance : NULL;
    const scale_group_t blank = blank_cell(job->from, job->out, top);
    for (size_t col = 0; col < band->cols; col += group) {
        const size_t width = min_size(group, band->cols - col);
        scale_group_t subject = blank;
        subject.values = gathered ? gathered : band->values + col;
        subject.importance = importance ? importance + col : NULL;
        subject.count = band->rows * width;
        for (size_t i = 0; gathered && i < band->rows; i++)
            memcpy(gathered + i * width, matrix_row(band, i) + col, width * sizeof *gathered);
        value_range(subject.values, subject.count, &subject.min, &subject.max);
        if (!job->rule(&subject))
            return false;
        for (size_t i = 0; i < band->rows; i++)
            store_cell(job->out, &subject, matrix_row(band, i), top + i, col);
    }
    return true;
}

static status_t encode_blocks(void *context, size_t first, size_t last) {
    walk_t *job = context;
    const row_reader_t *weights = &job->from->weights;
    const part_shape_t *shape = &job->out->shape;
    const size_t height = rows_per_scale(shape);
    for (size_t i = first; i < last && !job->gave_up; i++) {
        const size_t top = (job->first_block + i) % job->blocks * job->block_rows;
        SCOPED(matrix_free) matrix_t block = {0};
        AUTO_FREE float *gathered = NULL;
        TRY(rows_read(weights, top, min_size(top + job->block_rows, weights->rows), &block));
        if (height > 1)
            TRY(ALLOCATE(gathered, height * stored_group(shape)));
        for (size_t row = 0; row < block.rows && !job->gave_up; row += height) {
            const matrix_t band = {min_size(height, block.rows - row), block.cols,
                                   matrix_row(&block, row), NULL};
            if (!encode_band(job, top + row, &band, gathered) &&
                !atomic_exchange(&job->gave_up, true))
                job->from->inexact_row = top + row;
        }
    }
    return OK;
}

bool scale_group_all_of(const scale_group_t *subject, scale_group_predicate_t *test,
                        void *context) {
    whole_tensor_t *whole = subject->whole_tensor;
    if (!test(subject, context))
        return false;
    if (!whole)
        return true;
    SCOPED(row_cursor_free) row_cursor_t cursor = {.reader = whole->rows};
    scale_group_t piece = *subject;
    piece.count = whole->rows->cols;
    for (size_t row = subject->count / piece.count; row < whole->rows->rows; row++) {
        if (whole->status == OK)
            whole->status = row_cursor_get(&cursor, row, &piece.values);
        if (whole->status != OK || !test(&piece, context))
            return false;
    }
    return true;
}

typedef struct {
    const scale_group_t *decided;
    part_t *out;
} storing_t;

static status_t store_block(void *context, size_t first, const matrix_t *block) {
    const storing_t *job = context;
    for (size_t i = 0; i < block->rows; i++)
        store_cell(job->out, job->decided, matrix_row(block, i), first + i, 0);
    return OK;
}

static status_t encode_whole(const quant_source_t *from, scale_finder_t *rule, part_t *out,
                             bool *complete) {
    const row_reader_t *weights = &from->weights;
    SCOPED(matrix_free) matrix_t start = {0};
    TRY(rows_read(weights, 0,
                  min_size(divide_up(MAX_ESTIMATE_VALUES, weights->cols), weights->rows), &start));
    whole_tensor_t whole = {weights, OK};
    scale_group_t subject = blank_cell(from, out, 0);
    subject.values = start.values;
    subject.count = start.rows * start.cols;
    subject.whole_tensor = &whole;
    subject.min = from->min;
    subject.max = from->max;
    *complete = !rule || rule(&subject);
    TRY(whole.status);
    return *complete ? rows_for_each_block(weights, store_block, &(storing_t){&subject, out}) : OK;
}

status_t quantize_scale_groups(quant_source_t *from, scale_finder_t *rule, part_t *out,
                               bool *complete) {
    if (out->shape.encoding.scaling == SCALE_PER_TENSOR)
        return encode_whole(from, rule, out, complete);
    const size_t block_rows = round_up(rows_per_block(&from->weights), rows_per_scale(&out->shape));
    walk_t job = {.from = from,
                  .rule = rule,
                  .out = out,
                  .block_rows = block_rows,
                  .blocks = divide_up(from->weights.rows, block_rows),
                  .first_block = from->inexact_row / block_rows};
    TRY(parallel_ranges(job.blocks, 1, encode_blocks, &job));
    *complete = !job.gave_up;
    return OK;
}
