/* Quantizes in this order: outlier columns, column scales, 2:4 pruning, then scales and codes. */
#include "weights/quantize/scalar_quantize.h"

#include <math.h>

#include "weights/formats/minifloat.h"
#include "weights/quantize/exact.h"
#include "weights/quantize/outliers.h"
#include "weights/quantize/palette.h"
#include "weights/quantize/pruning.h"
#include "weights/quantize/scale_search.h"
#include "weights/quantize/weight_error.h"
#include "weights/quantize/wide_float.h"

static status_t quantize_part(quant_source_t *source, part_t *out) {
    const encoding_t *encoding = &out->shape.encoding;
    quant_source_t *stored;
    TRY(quant_source_stored_values(source, encoding, &stored));
    if (out->sparse_positions)
        TRY(pruned_positions(source, out->sparse_positions));
    if (is_wide_float(encoding))
        return round_to_wide_float(&stored->weights, out);
    if (encoding->map == MAP_TABLE)
        return fit_palette(stored, out);
    bool complete;
    return quantize_scale_groups(stored, search_scale, out, &complete);
}

typedef struct {
    format_t format;
    /* Without calibration data, column scales enlarge small columns to the median norm. If this is
     * set, they also shrink large ones to it. */
    bool shrinks_large_columns;
} recipe_t;

/* Important columns are enlarged, as in AWQ, and so are small ones. If a group's step followed its
 * root mean square, the best gain would be the fourth root of importance over squared norm. The
 * step follows the largest value instead, so lower powers do better. Square roots round alike on
 * every machine, which powf() need not. */
static void choose_calibrated_gains(const quant_source_t *source, const balance_t *balance,
                                    float *gains) {
    /* A large column that is quiet in the data may be there for a token that the data lacks. */
    static const float min_gain = 0.75f;
    balancing_gains(balance, COLUMNS_AXIS, gains);
    for (size_t col = 0; col < source->weights.cols; col++) {
        const float eighth_root = sqrtf(sqrtf(sqrtf(source->importance[col])));
        gains[col] = fmaxf(eighth_root * sqrtf(sqrtf(eighth_root)) * sqrtf(gains[col]), min_gain);
    }
}

static status_t choose_gains(quant_source_t *source, const recipe_t *recipe, float *gains) {
    const size_t cols = source->weights.cols;
    for (size_t col = 0; col < cols; col++)
        gains[col] = 1;
    if (!recipe->format.base.column_scaled)
        return OK;
    quant_source_t *parent = source;
    while (parent->parent)
        parent = parent->parent;
    const balance_t *balance;
    TRY(quant_source_balance(parent, &balance));
    if (source->importance) {
        choose_calibrated_gains(source, balance, gains);
        return OK;
    }
    balancing_gains(balance, COLUMNS_AXIS, gains);
    for (size_t col = 0; !recipe->shrinks_large_columns && col < cols; col++)
        gains[col] = fmaxf(gains[col], 1);
    /* A column with few non-zeros would be raised to a full column's norm, and they would then
     * dominate their rows' scales. */
    return limit_gains_by_absmax(parent, gains);
}

/* Quantizes the first part: the weights times their column gains, with the outlier columns
 * zeroed. */
static status_t quantize_scaled_columns(quant_source_t *source, const recipe_t *recipe,
                                        encoded_t *out) {
    const size_t cols = out->cols;
    part_t *base = &out->parts[0];
    AUTO_FREE float *gains = NULL;
    TRY(ALLOCATE(gains, 2 * cols));
    TRY(choose_gains(source, recipe, gains));
    float *importance = source->importance ? gains + cols : NULL;
    for (size_t col = 0; col < cols; col++) {
        if (importance)
            importance[col] = source->importance[col] / (gains[col] * gains[col]);
        if (base->column_scales)
            base->column_scales[col] = 1 / gains[col];
    }
    for (size_t i = 0; i < out->parts[1].shape.k; i++) {
        const size_t col = out->parts[1].gather_indices[i];
        gains[col] = 0;
        if (base->column_scales) /* so that a large input there does not coarsen its neighbours */
            base->column_scales[col] = 0;
    }

    const scaled_view_t view = {&source->weights, NULL, gains};
    const row_reader_t reader = scaled_view_rows(&view);
    SCOPED(quant_source_free) quant_source_t scaled = {0};
    TRY(quant_source_open(&reader, importance, &scaled));
    return quantize_part(&scaled, base);
}

typedef struct {
    const row_reader_t *weights;
    const encoded_t *tensor;
} residuals_t;

/* The outlier columns hold the first part's residual, since a palette may have no zero. */
static status_t read_residuals(const row_reader_t *reader, size_t first, size_t last,
                               float *values) {
    const residuals_t *view = reader->context;
    const part_t *base = &view->tensor->parts[0];
    SCOPED(row_cursor_free) row_cursor_t cursor = {.reader = view->weights};
    AUTO_FREE float *dequantized = NULL;
    TRY(ALLOCATE(dequantized, base->shape.k));
    for (size_t row = first; row < last; row++) {
        const float *original;
        TRY(row_cursor_get(&cursor, row, &original));
        part_dequantize_row(base, row, dequantized);
        for (size_t i = 0; i < reader->cols; i++) {
            const size_t col = view->tensor->parts[1].gather_indices[i];
            *values++ = original[col] -
                        dequantized[col] * (base->column_scales ? base->column_scales[col] : 1);
        }
    }
    return OK;
}

static status_t store_outlier_columns(const quant_source_t *source, encoded_t *out) {
    const residuals_t view = {&source->weights, out};
    const row_reader_t reader = {out->rows, out->format.inner_dim, .read = read_residuals,
                                 .context = &view};
    return round_to_wide_float(&reader, &out->parts[1]);
}

static status_t apply_recipe(quant_source_t *source, const recipe_t *recipe, encoded_t *out) {
    if (recipe->format.structure == STRUCTURE_LOW_RANK)
        return FAIL(UNAVAILABLE, "low rank needs an SVD, so use opscope-gen --weights-only");
    TRY(quant_source_create_output(source, &recipe->format, out));
    if (recipe->format.structure == STRUCTURE_SINGLE)
        return recipe->format.base.column_scaled ? quantize_scaled_columns(source, recipe, out)
                                                 : quantize_part(source, &out->parts[0]);
    TRY(choose_outliers(source, recipe->format.inner_dim, out->parts[1].gather_indices));
    TRY(quantize_scaled_columns(source, recipe, out));
    return store_outlier_columns(source, out);
}

static status_t sample_error(quant_source_t *source, const recipe_t *recipe, double *error) {
    quant_source_t *sample;
    TRY(quant_source_sample(source, &sample));
    SCOPED(encoded_free) encoded_t tensor = {0};
    TRY(apply_recipe(sample, recipe, &tensor));
    weight_error_t weight_error;
    TRY(measure_weight_error(sample, &tensor, &weight_error));
    *error = sample == source ? weight_error.weighted : weight_error.extrapolated;
    return OK;
}

/* Takes `alternative` if its error on a sample is below `max_ratio` times the best recipe's. */
static status_t try_recipe(quant_source_t *source, const recipe_t *alternative, double max_ratio,
                           recipe_t *best, double *best_error) {
    if (*best_error < 0)
        TRY(sample_error(source, best, best_error));
    double error;
    TRY(sample_error(source, alternative, &error));
    if (error < max_ratio * *best_error) {
        *best = *alternative;
        *best_error = error;
    }
    return OK;
}

static double max_level(const encoding_t *encoding) {
    if (encoding->map == MAP_FLOAT)
        return minifloat_of(encoding).max_value;
    return encoding->table_bytes == 1 ? 127 : 1 << (encoding->bits - 1);
}

/* Below 2^-19 an f16 scale has fewer than 5 bits. The margins at both ends leave room for column
 * scales, and `leeway` narrows them by that factor. */
static bool scales_fit_f16(const quant_source_t *source, const encoding_t *encoding,
                           double leeway) {
    const bool has_two_levels = encoding->scale_type == SCALES_TWO_LEVEL;
    if ((encoding->scale_type != SCALES_F16 && !has_two_levels) || source->absmax == 0)
        return true;
    const double count = (double)source->weights.rows * (double)source->weights.cols;
    return source->absmax < leeway * F16_MAX / 64 &&
           leeway * 2 * sqrt(source->squared_norm / count) / max_level(encoding) >
               (has_two_levels ? 0x1p-14 : 0x1p-17);
}

/* In trained weights the large columns tend to meet large inputs, and shrinking them would magnify
 * their errors. So they are shrunk only where they would otherwise dominate the rest. */
static status_t choose_shrinking(quant_source_t *source, recipe_t *best) {
    static const double min_improvement = 2.5;
    quant_source_t *sample;
    TRY(quant_source_sample(source, &sample));
    quantization_error_t errors[2];
    for (int shrinks_large_columns = 0; shrinks_large_columns <= 1; shrinks_large_columns++) {
        SCOPED(encoded_free) encoded_t tensor = {0};
        best->shrinks_large_columns = shrinks_large_columns;
        TRY(apply_recipe(sample, best, &tensor));
        TRY(measure_budgeted_weight_error(sample, &tensor, &errors[shrinks_large_columns], NULL));
    }
    best->shrinks_large_columns =
        errors[0].lines[ROWS_AXIS].typical > min_improvement * errors[1].lines[ROWS_AXIS].typical;
    return OK;
}

static status_t choose_column_scaling(quant_source_t *source, recipe_t *best, double *best_error) {
    if (best->format.base.column_scaled)
        return source->importance ? OK : choose_shrinking(source, best);
    recipe_t scaled = *best;
    scaled.format.base.column_scaled = true;
    return source->importance ? try_recipe(source, &scaled, 0.99, best, best_error) : OK;
}

static status_t choose_recipe(quant_source_t *source, const format_t *requested, recipe_t *best) {
    *best = (recipe_t){.format = *requested};
    encoding_t *encoding = &best->format.base;
    if (!scales_fit_f16(source, encoding, 1))
        encoding->scale_type = SCALES_F32;
    size_t constant_count = 0;
    if (requested->structure == STRUCTURE_OUTLIERS && !is_wide_float(encoding))
        TRY(count_constant_columns(&source->weights, &constant_count));
    encoding->column_scaled |= constant_count > 0;
    double error = -1;
    if (encoding->offsets) { /* float offsets are larger, and lose exact zeros */
        recipe_t alternative = *best;
        alternative.format.base.offsets = OFFSETS_FLOAT;
        TRY(try_recipe(source, &alternative, 0.5, best, &error));
    }
    return is_wide_float(encoding) ? OK : choose_column_scaling(source, best, &error);
}

status_t scalar_quantize(quant_source_t *source, const format_t *requested, encoded_t *out) {
    bool is_exact = false;
    if (!requested->base.column_scaled)
        TRY(quantize_exactly(source, requested, out, &is_exact));
    if (is_exact)
        return OK;
    recipe_t recipe;
    TRY(choose_recipe(source, requested, &recipe));
    return apply_recipe(source, &recipe, out);
}

bool can_store_scales(const quant_source_t *source, const encoding_t *encoding) {
    return scales_fit_f16(source, encoding, 1);
}

status_t check_inner_dim(const quant_source_t *source, const format_t *storage) {
    const size_t rows = source->weights.rows, cols = source->weights.cols;
    if (storage->inner_dim >
        (storage->structure == STRUCTURE_LOW_RANK ? min_size(rows, cols) : cols))
        return FAIL(UNAVAILABLE, "its inner size is more than the matrix has");
    return OK;
}

status_t scalar_quantize_as(quant_source_t *source, const format_t *storage, encoded_t *out) {
    if (storage->base.scale_type == SCALES_TWO_LEVEL && storage->base.offsets)
        return FAIL(UNAVAILABLE, "two-level offsets come only with a checkpoint's own codes");
    TRY(check_inner_dim(source, storage));
    bool is_exact;
    TRY(quantize_exactly_as(source, storage, out, &is_exact));
    if (is_exact)
        return OK;
    if (!scales_fit_f16(source, &storage->base, 16))
        return FAIL(UNAVAILABLE, "weights of this magnitude need f32 scales");
    recipe_t recipe = {.format = *storage};
    if (storage->base.column_scaled)
        TRY(choose_column_scaling(source, &recipe, &(double){-1}));
    return apply_recipe(source, &recipe, out);
}
