/* Lists the libraries' formats, chooses one for a matrix of floats, and packs it. */
#include "integrations/packing.h"

#include <math.h>

#include "libpack/sources.h"
#include "weights/quantize/outliers.h"
#include "weights/quantize/scalar_quantize.h"

void packed_matrix_free(packed_matrix_t *matrix) {
    buffer_free(&matrix->bytes);
}

status_t libraries_list_formats(const library_list_t *libraries, size_t first, size_t rows,
                                size_t cols, plan_formats_t *out) {
    const plan_filter_t filter = {.target = OPSCOPE_CPU, .rows = rows, .cols = cols};
    for (size_t i = first; i < libraries->count; i++)
        TRY(plan_formats_add(libraries->tables[i], &filter, out));
    return OK;
}

/* Low rank would need LAPACK, which a host may lack. */
static void append_choices(const available_format_list_t *formats, available_format_list_t *out) {
    for (size_t i = 0; i < formats->count; i++)
        if (formats->items[i].format.structure != STRUCTURE_LOW_RANK)
            out->items[out->count++] = formats->items[i];
}

status_t libraries_list_choices(const library_list_t *libraries, size_t rows, size_t cols,
                                const choice_options_t *options, available_format_list_t *out) {
    SCOPED(plan_formats_free) plan_formats_t formats = {0};
    TRY(libraries_list_formats(libraries, options->has_format ? 0 : libraries->count - 1, rows,
                               cols, &formats));
    *out = (available_format_list_t){0};
    TRY(ALLOCATE(out->items, formats.exact.count + formats.open.count));
    append_choices(&formats.exact, out);
    append_choices(&formats.open, out);
    return OK;
}

/* A few gains far above the rest mark the channels in which a transformer keeps its huge
 * activations. In BERT, gains of 2 to 4 times the median give peaks of 30 to 100, which magnify
 * those columns' rounding and coarsen their neighbours in X. So such a channel is taken to be as
 * large as its gain squared. `*out` stays NULL if there are none. */
static status_t estimate_importance(const float *gains, size_t cols, float **out) {
    enum { MIN_COLUMNS_PER_LARGE_GAIN = 32 };
    static const float min_ratio = 1.5f, max_ratio = 4;
    AUTO_FREE float *sorted = NULL;
    TRY(ALLOCATE(sorted, cols));
    for (size_t col = 0; col < cols; col++)
        sorted[col] = isfinite(gains[col]) ? fabsf(gains[col]) : 0;
    qsort(sorted, cols, sizeof *sorted, compare_floats);
    const float median = sorted[cols / 2], threshold = min_ratio * median;
    if (median == 0 || sorted[cols - 1] <= threshold ||
        sorted[cols - 1 - cols / MIN_COLUMNS_PER_LARGE_GAIN] > threshold)
        return OK;
    TRY(ALLOCATE(*out, cols));
    for (size_t col = 0; col < cols; col++) {
        const float gain = fabsf(gains[col]);
        const float ratio = gain > threshold ? fminf(gain / median, max_ratio) : 1;
        (*out)[col] = (ratio * ratio) * (ratio * ratio);
    }
    return OK;
}

/* Replaces the choice with `storage`, if that has plans and is within the budget. */
static status_t try_storage(quant_source_t *source, const format_t *storage,
                            const choice_options_t *options, format_choice_t *choice,
                            encoded_t *tensor) {
    const available_format_list_t available = {options->available_format_count,
                                               (available_format_t *)options->available_formats};
    if (!has_plans_for(&available, storage, &choice->activations))
        return OK;
    SCOPED(encoded_free) encoded_t candidate = {0};
    quantization_error_t error;
    weight_error_t weight_error;
    TRY(scalar_quantize_as(source, storage, &candidate));
    TRY(measure_budgeted_weight_error(source, &candidate, &error, &weight_error));
    if (!(budgeted_error(&error) <= error_budget_of(options)))
        return OK;
    choice->format = candidate.format;
    choice->error = error;
    choice->weight_error = weight_error.frobenius;
    encoded_move(&candidate, tensor);
    return OK;
}

/* Quantizes again with column scales, which cost the kernels nothing. If the enlarged columns then
 * take the others over the budget, they are kept in f16 instead, and out of the rounded X. */
static status_t protect_columns(const row_reader_t *weights, const float *importance,
                                const choice_options_t *options, format_choice_t *choice,
                                encoded_t *tensor) {
    SCOPED(quant_source_free) quant_source_t source = {0};
    TRY(quant_source_open(weights, importance, &source));
    format_t storage = choice->format;
    storage.base.column_scaled = true;
    TRY(try_storage(&source, &storage, options, choice, tensor));
    if (choice->format.base.column_scaled || options->has_format)
        return OK;
    outlier_summary_t outliers;
    TRY(summarize_source_outliers(&source, &outliers));
    storage.structure = STRUCTURE_OUTLIERS;
    storage.inner_dim = outliers.worth_keeping;
    return storage.inner_dim ? try_storage(&source, &storage, options, choice, tensor) : OK;
}

static status_t choose_and_quantize(const library_list_t *libraries, const float_matrix_t *matrix,
                                    choice_options_t options, format_choice_t *choice,
                                    encoded_t *out) {
    TRY(require_shape_within_limits(matrix->rows, matrix->cols));
    SCOPED(available_format_list_free) available_format_list_t available = {0};
    TRY(libraries_list_choices(libraries, matrix->rows, matrix->cols, &options, &available));
    SCOPED(available_format_list_free) available_format_list_t matching = {0};
    if (filter_available_formats(
            available.items, available.count, options.has_format ? &options.format : NULL,
            options.has_activations ? &options.activations : NULL, &matching) != OK)
        return UNAVAILABLE;
    options.available_formats = available.items;
    options.available_format_count = available.count;

    stored_floats_t stored;
    row_reader_t weights;
    TRY(open_floats(matrix->rows, matrix->cols, &matrix->floats, &stored, &weights));
    const calibration_t *calibration = matrix->calibration;
    SCOPED(quant_source_free) quant_source_t source = {0};
    TRY(calibrated_source_open(&weights, calibration, &source));
    TRY(choose_usual_or_available_format(&source, calibration, &options, choice, out));
    if (calibration || !matrix->input_gains || choice->exact)
        return OK;
    AUTO_FREE float *importance = NULL;
    TRY(estimate_importance(matrix->input_gains, matrix->cols, &importance));
    return importance ? protect_columns(&source.weights, importance, &options, choice, out) : OK;
}

status_t pack_floats_for(const library_list_t *libraries, const float_matrix_t *matrix,
                         const choice_options_t *options, format_choice_t *choice,
                         packed_matrix_t *out) {
    SCOPED(encoded_free) encoded_t tensor = {0};
    TRY(choose_and_quantize(libraries, matrix, *options, choice, &tensor));
    out->storage = choice->format;
    out->activations = choice->activations;
    return pack_tensor(&panel_packer, &tensor, &out->bytes);
}
