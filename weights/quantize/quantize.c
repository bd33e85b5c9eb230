/* Fits each axis in turn: outlier columns, column scales, 2:4, then the values. */
#include "weights/quantize/quantize.h"

#include <math.h>

#include "weights/formats/minifloat.h"
#include "weights/quantize/exact.h"
#include "weights/quantize/lowrank.h"
#include "weights/quantize/outliers.h"
#include "weights/quantize/palette.h"
#include "weights/quantize/pruning.h"
#include "weights/quantize/scale_search.h"
#include "weights/quantize/wide_float.h"

static status_t fit_values(quant_source_t *from, part_t *out) {
    const encoding_t *axes = &out->shape.encoding;
    quant_source_t *stored;
    TRY(quant_source_stored_values(from, axes, &stored));
    if (out->sparse_positions)
        TRY(pruned_positions(from, out->sparse_positions));
    if (is_wide_float(axes))
        return round_to_wide_float(&stored->weights, out);
    if (axes->map == MAP_TABLE)
        return fit_palette(stored, out);
    bool complete;
    return quantize_scale_groups(stored, search_scale, out, &complete);
}

typedef struct {
    format_t format;
    /* With calibration data, a column's gain is its activations' magnitude to this power, as in
     * AWQ. */
    float smoothing;
    /* With none, small columns are raised to the median's size; with this, large ones shrink to it.
     */
    bool shrinks;
} recipe_t;

static status_t choose_gains(quant_source_t *from, const recipe_t *how, float *gains) {
    const size_t cols = from->weights.cols;
    for (size_t col = 0; col < cols; col++)
        gains[col] = from->importance ? powf(from->importance[col], how->smoothing / 2) : 1;
    if (from->importance || !how->format.base.column_scaled)
        return OK;
    quant_source_t *whole = from->parent ? from->parent : from;
    const balance_t *sizes;
    TRY(quant_source_balance(whole, &sizes));
    balancing_gains(sizes, COLUMNS_AXIS, gains);
    for (size_t col = 0; !how->shrinks && col < cols; col++)
        gains[col] = fmaxf(gains[col], 1);
    /* A column with few values would get a full column's norm, and they would drown their rows. */
    return limit_gains_by_absmax(&whole->weights, gains);
}

/* Fits the first part to the weights with their outlier columns cleared, and the rest magnified. */
static status_t fit_adjusted(quant_source_t *from, const recipe_t *how, encoded_t *out) {
    const size_t cols = out->cols;
    part_t *base = &out->parts[0];
    AUTO_FREE float *gains = NULL;
    TRY(ALLOCATE(gains, 2 * cols));
    TRY(choose_gains(from, how, gains));
    float *importance = from->importance ? gains + cols : NULL;
    for (size_t col = 0; col < cols; col++) {
        if (importance)
            importance[col] = from->importance[col] / (gains[col] * gains[col]);
        if (base->column_scales)
            base->column_scales[col] = 1 / gains[col];
    }
    for (size_t i = 0; i < out->parts[1].shape.k; i++) {
        const size_t col = out->parts[1].gather_indices[i];
        gains[col] = 0;
        if (base->column_scales) /* so that a large input there does not coarsen its neighbours */
            base->column_scales[col] = 0;
    }

    const scaled_view_t view = {&from->weights, NULL, gains};
    const row_reader_t reader = scaled_view_rows(&view);
    SCOPED(quant_source_free) quant_source_t adjusted = {0};
    TRY(quant_source_open(&reader, importance, &adjusted));
    return fit_values(&adjusted, base);
}

typedef struct {
    const row_reader_t *weights;
    const encoded_t *tensor;
} remainders_t;

/* The outlier columns hold what the first part leaves: a palette may have no zero. */
static status_t read_remainders(const row_reader_t *self, size_t first, size_t last,
                                float *values) {
    const remainders_t *view = self->context;
    const part_t *base = &view->tensor->parts[0];
    SCOPED(row_cursor_free) row_cursor_t cursor = {.reader = view->weights};
    AUTO_FREE float *decoded = NULL;
    TRY(ALLOCATE(decoded, base->shape.k));
    for (size_t row = first; row < last; row++) {
        const float *original;
        TRY(row_cursor_get(&cursor, row, &original));
        part_dequantize_row(base, row, decoded);
        for (size_t i = 0; i < self->cols; i++) {
            const size_t col = view->tensor->parts[1].gather_indices[i];
            *values++ =
                original[col] - decoded[col] * (base->column_scales ? base->column_scales[col] : 1);
        }
    }
    return OK;
}

static status_t fit_outliers(const quant_source_t *from, encoded_t *out) {
    const remainders_t view = {&from->weights, out};
    const row_reader_t reader = {out->rows, out->format.inner_dim, .read = read_remainders,
                                 .context = &view};
    return round_to_wide_float(&reader, &out->parts[1]);
}

static status_t fit(quant_source_t *from, const recipe_t *how, encoded_t *out) {
    TRY(quant_source_create_output(from, &how->format, out));
    if (how->format.structure == STRUCTURE_LOW_RANK)
        return fit_low_rank(from, out);
    if (how->format.structure == STRUCTURE_SINGLE)
        return how->format.base.column_scaled ? fit_adjusted(from, how, out)
                                              : fit_values(from, &out->parts[0]);
    TRY(choose_outliers(&from->weights, from->importance, how->format.inner_dim,
                        out->parts[1].gather_indices));
    TRY(fit_adjusted(from, how, out));
    return fit_outliers(from, out);
}

static status_t sample_error(quant_source_t *from, const recipe_t *how, double *error) {
    quant_source_t *sample;
    TRY(quant_source_sample(from, &sample));
    SCOPED(encoded_free) encoded_t tensor = {0};
    TRY(fit(sample, how, &tensor));
    weight_error_t result;
    TRY(measure_weight_error(sample, &tensor, &result));
    *error = sample == from ? result.weighted : result.extrapolated;
    return OK;
}

/* Takes `rival` if it brings the error on a sample below `share` of the best's. */
static status_t contest(quant_source_t *from, const recipe_t *rival, double share, recipe_t *best,
                        double *best_error) {
    if (*best_error < 0)
        TRY(sample_error(from, best, best_error));
    double error;
    TRY(sample_error(from, rival, &error));
    if (error < share * *best_error) {
        *best = *rival;
        *best_error = error;
    }
    return OK;
}

static double top_level(const encoding_t *axes) {
    if (axes->map == MAP_FLOAT)
        return minifloat_of(axes).max_value;
    return axes->table_bytes == 1 ? 127 : 1 << (axes->bits - 1);
}

/* Below 2^-19 an f16 scale has fewer than 5 bits; the margins leave room for column scales.
 * `leeway` gives up that factor of them. */
static bool scales_fit_f16(const quant_source_t *from, const encoding_t *axes, double leeway) {
    if (axes->scale_type != SCALES_F16 || from->absmax == 0)
        return true;
    const double count = (double)from->weights.rows * (double)from->weights.cols;
    return from->absmax < leeway * F16_MAX / 64 &&
           leeway * 2 * sqrt(from->squared_norm / count) / top_level(axes) > 0x1p-17;
}

/* In trained weights the large columns tend to meet large inputs, and shrinking them would magnify
 * their errors. So they are shrunk only where they would otherwise swamp the rest. */
static status_t choose_shrinking(quant_source_t *from, recipe_t *best) {
    static const double min_gain = 2.5;
    quant_source_t *sample;
    TRY(quant_source_sample(from, &sample));
    quantization_error_t errors[2];
    for (int shrinks = 0; shrinks <= 1; shrinks++) {
        SCOPED(encoded_free) encoded_t tensor = {0};
        best->shrinks = shrinks;
        TRY(fit(sample, best, &tensor));
        TRY(source_error(sample, &tensor, &errors[shrinks]));
    }
    best->shrinks =
        errors[0].lines[ROWS_AXIS].typical > min_gain * errors[1].lines[ROWS_AXIS].typical;
    return OK;
}

static status_t choose_smoothing(quant_source_t *from, recipe_t *best, double *best_error) {
    if (!from->importance && best->format.base.column_scaled)
        return choose_shrinking(from, best);
    for (int quarters = 1; from->importance && quarters <= 3; quarters++) {
        recipe_t rival = {best->format, .smoothing = (float)quarters / 4};
        rival.format.base.column_scaled = true;
        TRY(contest(from, &rival, 0.99, best, best_error));
    }
    return OK;
}

static status_t choose_recipe(quant_source_t *from, const format_t *wanted, recipe_t *best) {
    *best = (recipe_t){.format = *wanted};
    encoding_t *axes = &best->format.base;
    if (!scales_fit_f16(from, axes, 1))
        axes->scale_type = SCALES_F32;
    size_t constant = 0;
    if (wanted->structure == STRUCTURE_OUTLIERS && !is_wide_float(axes))
        TRY(count_constant_columns(&from->weights, &constant));
    axes->column_scaled |= constant > 0;
    double error = -1;
    if (axes->offsets) { /* float offsets are larger and lose exact zeros, so they must earn it */
        recipe_t rival = *best;
        rival.format.base.offsets = OFFSETS_FLOAT;
        TRY(contest(from, &rival, 0.5, best, &error));
    }
    return is_wide_float(axes) ? OK : choose_smoothing(from, best, &error);
}

status_t quantize(quant_source_t *from, const format_t *wanted, encoded_t *out) {
    bool found = false;
    if (!wanted->base.column_scaled)
        TRY(quantize_exactly(from, wanted, out, &found));
    if (found)
        return OK;
    recipe_t how;
    TRY(choose_recipe(from, wanted, &how));
    return fit(from, &how, out);
}

status_t quantize_as(quant_source_t *from, const format_t *storage, encoded_t *out) {
    const size_t rows = from->weights.rows, cols = from->weights.cols;
    if (storage->base.scale_type == SCALES_TWO_LEVEL)
        return FAIL(UNAVAILABLE, "two-level scales come only with a checkpoint's own codes");
    if (storage->inner_dim >
        (storage->structure == STRUCTURE_LOW_RANK ? min_size(rows, cols) : cols))
        return FAIL(UNAVAILABLE, "its inner size is more than the matrix has");
    bool found;
    TRY(quantize_exactly_as(from, storage, out, &found));
    if (found)
        return OK;
    if (!scales_fit_f16(from, &storage->base, 16))
        return FAIL(UNAVAILABLE, "weights of this magnitude need f32 scales");
    recipe_t how = {.format = *storage};
    if (storage->base.column_scaled)
        TRY(choose_smoothing(from, &how, &(double){-1}));
    return fit(from, &how, out);
}
