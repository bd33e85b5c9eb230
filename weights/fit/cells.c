/* Walks the cells of a part. */
#include "weights/fit/cells.h"

#include <stdatomic.h>

#include "base/parallel.h"

/* A band is the rows that share their scales. */
typedef struct {
    source *from;
    cell_rule *rule;
    part *out;
    levels shared;
    size_t height, bands, first_band;
    atomic_bool gave_up;
} walk;

VECTORIZED static void round_values(const cell *decided, const float *values, size_t count,
                                    uint8_t *codes) {
    const levels set = decided->levels;
    const float scale = decided->scale, offset = decided->offset;
    for (size_t i = 0; i < count; i += LANE_COUNT) {
        const float_lanes shifted = lanes_load(values + i, count - i) - offset;
        int_lanes rounded;
        nearest_levels(&set, scale != 0 ? shifted / scale : lanes_of(0), &rounded);
        for (size_t lane = 0; lane < min_size(LANE_COUNT, count - i); lane++)
            codes[i + lane] = (uint8_t)rounded[lane];
    }
}

static void store_cell(const walk *job, const cell *decided, size_t row, size_t col, size_t width) {
    part *out = job->out;
    const matrix *weights = &job->from->weights;
    const size_t index = row * groups_per_row(&out->shape) + col / stored_group(&out->shape);
    out->scales[index] = decided->scale;
    if (out->offsets)
        out->offsets[index] =
            decided->axes->offsets == OFFSETS_FLOAT ? decided->offset : (float)decided->levels.zero;
    round_values(decided, matrix_row(weights, row) + col, width,
                 out->codes + row * weights->cols + col);
}

/* Where a cell's values are not adjacent, `block` has room to gather them. */
static bool encode_band(const walk *job, size_t top, float *block) {
    const matrix *weights = &job->from->weights;
    const encoding *axes = &job->out->shape.encoding;
    const size_t height = min_size(job->height, weights->rows - top);
    const size_t group = stored_group(&job->out->shape);
    const float *importance = height == 1 ? job->from->importance : NULL;
    for (size_t col = 0; col < weights->cols; col += group) {
        const size_t width = min_size(group, weights->cols - col);
        cell subject = {.axes = axes,
                        .precision = job->from->precision,
                        .values = matrix_row(weights, top) + col,
                        .importance = importance ? importance + col : NULL,
                        .count = height * width,
                        .table = axes->row_tables ? job->out->tables + (top << axes->bits)
                                                  : job->out->tables,
                        .levels = job->shared,
                        .scale = job->out->scales[top * groups_per_row(&job->out->shape)]};
        if (block) {
            for (size_t i = 0; i < height; i++)
                memcpy(block + i * width, matrix_row(weights, top + i) + col,
                       width * sizeof *block);
            subject.values = block;
        }
        value_range(subject.values, subject.count, &subject.least, &subject.greatest);
        if (job->rule && !job->rule(&subject))
            return false;
        for (size_t i = 0; i < height; i++)
            store_cell(job, &subject, top + i, col, width);
    }
    return true;
}

static status encode_bands(void *context, size_t first, size_t last) {
    walk *job = context;
    const part_shape *shape = &job->out->shape;
    AUTO_FREE float *block = NULL;
    if (shape->encoding.scaling == SCALE_BLOCK)
        TRY(ALLOCATE(block, job->height * stored_group(shape)));
    for (size_t i = first; i < last && !job->gave_up; i++) {
        const size_t top = (job->first_band + i) % job->bands * job->height;
        if (!encode_band(job, top, block) && !atomic_exchange(&job->gave_up, true))
            job->from->witness = top;
    }
    return OK;
}

status encode_cells(source *from, cell_rule *rule, part *out, bool *complete) {
    const size_t height = rows_per_scale(&out->shape);
    walk job = {.from = from,
                .rule = rule,
                .out = out,
                .shared = levels_of(&out->shape.encoding, out->tables),
                .height = height,
                .bands = divide_up(from->weights.rows, height),
                .first_band = from->witness / height};
    TRY(parallel_ranges(job.bands, grain_for(height * from->weights.cols), encode_bands, &job));
    *complete = !job.gave_up;
    return OK;
}
