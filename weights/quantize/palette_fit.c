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

/* Each group is divided by its signed absmax, and weighted by the squared error that it would
 * cause. */
static void add_groups(histogram_t *histogram, const quant_source_t *source, const float *values,
                       size_t group_size) {
    const size_t cols = source->weights.cols;
    for (size_t col = 0; col < cols; col += group_size) {
        const scale_group_t group = scale_group_at(values, cols, col, group_size);
        const float absmax = signed_absmax(&group), relative_absmax = absmax / source->absmax;
        if (absmax != 0)
            add_values(histogram, group.values,
                       source->importance ? source->importance + col : NULL, group.count,
                       (histogram_scale_t){absmax, relative_absmax * relative_absmax, INFINITY});
    }
}

status_t fit_palette(quant_source_t *source, part_t *out) {
    const encoding_t *encoding = &out->shape.encoding;
    const row_reader_t *weights = &source->weights;
    bool complete;
    if (encoding->per_channel_tables)
        return quantize_scale_groups(source, fit_row_palette, out, &complete);

    AUTO_FREE histogram_bin_t *bins = NULL;
    TRY(ALLOCATE(bins, SHARED_BINS));
    histogram_t histogram = {SHARED_BINS, bins};
    const bool is_grouped = encoding->scaling == SCALE_PER_GROUP;
    const histogram_scale_t scale = {
        source->absmax, 1, large_magnitude(source->squared_norm, weights->rows * weights->cols)};
    bool keep_zero = false;
    SCOPED(row_cursor_free) row_cursor_t cursor = {.reader = weights};
    for (size_t row = 0; row < weights->rows && source->absmax > 0; row++) {
        const float *values;
        TRY(row_cursor_get(&cursor, row, &values));
        if (is_grouped)
            add_groups(&histogram, source, values, stored_group(&out->shape));
        else
            keep_zero |= add_values(&histogram, values, source->importance, weights->cols, scale);
    }
    out->scales[0] = source->absmax * make_table(&histogram, encoding, keep_zero, out->tables);
    return quantize_scale_groups(source, is_grouped ? search_scale : NULL, out, &complete);
}
