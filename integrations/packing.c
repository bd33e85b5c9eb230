/* Lists the libraries' formats, chooses one for a matrix of floats, and packs it. */
#include "integrations/packing.h"

#include "libpack/sources.h"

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

static status_t choose_and_quantize(const library_list_t *libraries, const float_matrix_t *matrix,
                                    choice_options_t options, format_choice_t *choice,
                                    encoded_t *out) {
    TRY(require_shape_within_limits(matrix->rows, matrix->cols));
    SCOPED(available_format_list_free) available_format_list_t available = {0};
    TRY(libraries_list_choices(libraries, matrix->rows, matrix->cols, &options, &available));
    options.available_formats = available.items;
    options.available_format_count = available.count;

    stored_floats_t stored;
    row_reader_t weights;
    TRY(open_floats(matrix->rows, matrix->cols, &matrix->floats, &stored, &weights));
    const calibration_t *calibration = matrix->calibration;
    SCOPED(quant_source_free) quant_source_t source = {0};
    TRY(quant_source_open(&weights, calibration ? calibration->importance : NULL, &source));
    return choose_usual_or_available_format(&source, calibration, &options, choice, out);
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
