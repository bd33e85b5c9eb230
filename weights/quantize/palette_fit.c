/* Fits palettes by k-means. */
#include <float.h>

#include "weights/quantize/kmeans.h"
#include "weights/quantize/palette.h"
#include "weights/quantize/scale_search.h"

enum {
    SHARED_BINS = 1 << 16,
    ROW_BINS = 1024,
    /* This many consecutive zeros are taken to be deliberate, and are kept exact. */
    ZERO_RUN = 16
};

/* How a scale group's values are normalized and weighted in a histogram. */
typedef struct {
    float unit, weight;
    float large; /* the magnitude past which a value counts for more */
} histogram_scale_t;

/* Adds values / unit to the histogram; returns whether they hold a run of zeros. With calibration
 * data a large weight also counts for its size: the rare ones meet a model's largest activations,
 * which the data may lack, and k-means would clip them. */
static bool add_values(histogram_t *histogram, const float *values, const float *importance,
                       size_t count, histogram_scale_t scale) {
    size_t zero_run = 0, longest_run = 0;
    for (size_t i = 0; i < count; i++) {
        const float emphasis = fmaxf(fabsf(values[i]) / scale.large, 1);
        histogram_add(histogram, values[i] / scale.unit,
                      importance ? scale.weight * importance[i] * emphasis : scale.weight);
        zero_run = values[i] == 0 ? zero_run + 1 : 0;
        longest_run = max_size(longest_run, zero_run);
    }
    return longest_run >= min_size(ZERO_RUN, count);
}

/* Twice the root mean square. */
static float large_magnitude(double squared_norm, size_t count) {
    return (float)fmin(2 * sqrt(squared_norm / (double)count), FLT_MAX);
}

/* To the nearest f32 that needs only its leading `bytes`. */
static float round_to_bytes(float entry, unsigned bytes) {
    const uint32_t unit = 1u << 8 * (4 - bytes);
    return float_from_bits((float_bits(entry) + unit / 2) & ~(unit - 1));
}

/* Returns the scale that takes the table back to the histogram's units. */
static float make_table(histogram_t *histogram, const encoding_t *encoding, bool keep_zero,
                        float *table) {
    const size_t count = (size_t)1 << encoding->bits;
    kmeans(histogram, count, keep_zero, table);
    for (size_t i = 0; encoding->table_bytes > 1 && i < count; i++)
        table[i] = round_to_bytes(table[i], encoding->table_bytes);
    const float step = fmaxf(-table[0], table[count - 1]) / 127;
    if (encoding->table_bytes > 1 || step == 0)
        return 1;
    for (size_t i = 0; i < count; i++)
        table[i] = rintf(table[i] / step);
    return step;
}

static bool fit_row_palette(scale_group_t *group) {
    const float absmax = fabsf(signed_absmax(group));
    if (absmax > 0) {
        histogram_bin_t bins[ROW_BINS] = {0};
        histogram_t histogram = {ROW_BINS, bins};
        const double squared_norm = dot_product(group->values, group->values, group->count);
        const histogram_scale_t scale = {absmax, 1, large_magnitude(squared_norm, group->count)};
        const bool keep_zero =
            add_values(&histogram, group->values, group->importance, group->count, scale);
        group->scale = absmax * make_table(&histogram, group->encoding, keep_zero, group->table);
    }
    group->levels = levels_of(group->encoding, group->table);
    return true;
}

/* Adds each group of a sampled row in units of its scale, weighted by the squared error that it
 * would cause. With no `table` yet, the scale is the group's signed absmax. */
static void add_groups(histogram_t *histogram, const quant_source_t *source, const float *values,
                       const part_shape_t *shape, const float *table) {
    static const float room_for_clipped = 1.5f;
    const size_t cols = source->weights.cols, group_size = stored_group(shape);
    const double row_norm = sqrt(dot_product(values, values, cols));
    encoding_t unrounded = shape->encoding;
    unrounded.scale_type = SCALES_F32;
    for (size_t col = 0; col < cols; col += group_size) {
        scale_group_t group = scale_group_at(values, cols, col, group_size);
        group.importance = source->importance ? source->importance + col : NULL;
        float unit = signed_absmax(&group);
        if (table) {
            group.encoding = &unrounded;
            group.levels = levels_of(&unrounded, table);
            search_scale(&group);
            unit =
                room_for_clipped * group.scale * fmaxf(-group.levels.lowest, group.levels.highest);
        }
        const float relative_unit =
            (float)(unit / row_norm); /* large rows are sampled more often */
        if (unit != 0)
            add_values(histogram, group.values, group.importance, group.count,
                       (histogram_scale_t){unit, relative_unit * relative_unit, INFINITY});
    }
}

/* The best table depends on the scales, and they on the table, so the two are fitted in turn. A few
 * thousand weights settle so few entries, and each turn takes other rows. */
static status_t fit_grouped_table(quant_source_t *source, part_t *out) {
    enum { TURNS = 4, WEIGHTS_PER_ENTRY = 1024 };
    const row_reader_t *weights = &source->weights;
    const size_t entries = (size_t)1 << out->shape.encoding.bits;
    const size_t rows =
        min_size(divide_up(WEIGHTS_PER_ENTRY * entries, weights->cols), weights->rows);
    const size_t bin_count = min_size(128 * entries, SHARED_BINS);
    AUTO_FREE histogram_bin_t *bins = NULL;
    TRY(ALLOCATE(bins, bin_count));
    SCOPED(matrix_free) matrix_t sample = {0};
    TRY(matrix_create(TURNS * rows, weights->cols, &sample));
    TRY(quant_source_sample_rows(source, &sample));
    for (size_t turn = 0; turn < TURNS; turn++) {
        histogram_t histogram = {bin_count, memset(bins, 0, bin_count * sizeof *bins)};
        for (size_t row = turn; row < sample.rows; row += turn ? TURNS : 1)
            add_groups(&histogram, source, matrix_row(&sample, row), &out->shape,
                       turn ? out->tables : NULL);
        make_table(&histogram, &out->shape.encoding, false, out->tables);
    }
    return OK;
}

/* One table, and one scale for the tensor. */
static status_t fit_unscaled_table(const quant_source_t *source, part_t *out) {
    const row_reader_t *weights = &source->weights;
    AUTO_FREE histogram_bin_t *bins = NULL;
    TRY(ALLOCATE(bins, SHARED_BINS));
    histogram_t histogram = {SHARED_BINS, bins};
    const histogram_scale_t scale = {
        source->absmax, 1, large_magnitude(source->squared_norm, weights->rows * weights->cols)};
    bool keep_zero = false;
    SCOPED(row_cursor_free) row_cursor_t cursor = {.reader = weights};
    for (size_t row = 0; row < weights->rows; row++) {
        const float *values;
        TRY(row_cursor_get(&cursor, row, &values));
        keep_zero |= add_values(&histogram, values, source->importance, weights->cols, scale);
    }
    out->scales[0] =
        source->absmax * make_table(&histogram, &out->shape.encoding, keep_zero, out->tables);
    return OK;
}

status_t fit_palette(quant_source_t *source, part_t *out) {
    const encoding_t *encoding = &out->shape.encoding;
    bool complete;
    if (encoding->per_channel_tables)
        return quantize_scale_groups(source, fit_row_palette, out, &complete);
    if (source->absmax == 0) /* as the arrays are */
        return OK;
    const bool is_grouped = encoding->scaling == SCALE_PER_GROUP;
    TRY(is_grouped ? fit_grouped_table(source, out) : fit_unscaled_table(source, out));
    return quantize_scale_groups(source, is_grouped ? search_scale : NULL, out, &complete);
}
