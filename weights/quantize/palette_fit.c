/* Fits palettes by k-means. */
#include <float.h>

#include "weights/quantize/kmeans.h"
#include "weights/quantize/palette.h"
#include "weights/quantize/scale_search.h"

enum {
    SHARED_BINS = 1 << 16,
    ROW_BINS = 1024,
    /* This many zeros in a row were put there, and are kept exact. */
    ZERO_RUN = 16
};

/* What scales a cell's values into a histogram. */
typedef struct {
    float unit, weight;
    float large; /* the magnitude past which a value counts for more */
} histogram_scale_t;

/* Adds values / unit to the histogram; returns whether they hold a run of zeros. With calibration
 * data a large weight also counts for its size: the rare ones meet a model's largest activations,
 * which the data may lack, and k-means would clip them. */
static bool add_values(histogram_t *counts, const float *values, const float *importance,
                       size_t count, histogram_scale_t scale) {
    size_t run = 0, longest = 0;
    for (size_t i = 0; i < count; i++) {
        const float size = fmaxf(fabsf(values[i]) / scale.large, 1);
        histogram_add(counts, values[i] / scale.unit,
                      importance ? scale.weight * importance[i] * size : scale.weight);
        run = values[i] == 0 ? run + 1 : 0;
        longest = max_size(longest, run);
    }
    return longest >= min_size(ZERO_RUN, count);
}

/* Twice the root mean square. */
static float large_magnitude(double energy, size_t count) {
    return (float)fmin(2 * sqrt(energy / (double)count), FLT_MAX);
}

/* To the nearest f32 that needs only its leading `bytes`. */
static float shorten(float entry, unsigned bytes) {
    const uint32_t unit = 1u << 8 * (4 - bytes);
    return float_from_bits((float_bits(entry) + unit / 2) & ~(unit - 1));
}

/* Returns the scale that takes the table back to the histogram's units. */
static float make_table(histogram_t *counts, const encoding_t *axes, bool keep_zero, float *table) {
    const size_t count = (size_t)1 << axes->bits;
    kmeans(counts, count, keep_zero, table);
    for (size_t i = 0; axes->table_bytes > 1 && i < count; i++)
        table[i] = shorten(table[i], axes->table_bytes);
    const float step = fmaxf(-table[0], table[count - 1]) / 127;
    if (axes->table_bytes > 1 || step == 0)
        return 1;
    for (size_t i = 0; i < count; i++)
        table[i] = rintf(table[i] / step);
    return step;
}

static bool fit_row(scale_group_t *subject) {
    const float peak = fabsf(signed_absmax(subject));
    if (peak > 0) {
        histogram_bin_t bins[ROW_BINS] = {0};
        histogram_t counts = {ROW_BINS, bins};
        const double energy = dot_product(subject->values, subject->values, subject->count);
        const histogram_scale_t scale = {peak, 1, large_magnitude(energy, subject->count)};
        const bool keep_zero =
            add_values(&counts, subject->values, subject->importance, subject->count, scale);
        subject->scale = peak * make_table(&counts, subject->encoding, keep_zero, subject->table);
    }
    subject->levels = levels_of(subject->encoding, subject->table);
    return true;
}

/* Groups are brought to a peak of 1, sign included, and count by the error they would cause. */
static void add_groups(histogram_t *counts, const quant_source_t *from, const float *values,
                       size_t group) {
    const size_t cols = from->weights.cols;
    for (size_t col = 0; col < cols; col += group) {
        const scale_group_t each = scale_group_at(values, cols, col, group);
        const float peak = signed_absmax(&each), share = peak / from->absmax;
        if (peak != 0)
            add_values(counts, each.values, from->importance ? from->importance + col : NULL,
                       each.count, (histogram_scale_t){peak, share * share, INFINITY});
    }
}

status_t fit_palette(quant_source_t *from, part_t *out) {
    const encoding_t *axes = &out->shape.encoding;
    const row_reader_t *weights = &from->weights;
    bool complete;
    if (axes->per_channel_tables)
        return quantize_scale_groups(from, fit_row, out, &complete);

    AUTO_FREE histogram_bin_t *bins = NULL;
    TRY(ALLOCATE(bins, SHARED_BINS));
    histogram_t counts = {SHARED_BINS, bins};
    const bool is_grouped = axes->scaling == SCALE_PER_GROUP;
    const histogram_scale_t scale = {
        from->absmax, 1, large_magnitude(from->squared_norm, weights->rows * weights->cols)};
    bool keep_zero = false;
    SCOPED(row_cursor_free) row_cursor_t cursor = {.reader = weights};
    for (size_t row = 0; row < weights->rows && from->absmax > 0; row++) {
        const float *values;
        TRY(row_cursor_get(&cursor, row, &values));
        if (is_grouped)
            add_groups(&counts, from, values, stored_group(&out->shape));
        else
            keep_zero |= add_values(&counts, values, from->importance, weights->cols, scale);
    }
    out->scales[0] = from->absmax * make_table(&counts, axes, keep_zero, out->tables);
    return quantize_scale_groups(from, is_grouped ? search_scale : NULL, out, &complete);
}
