/* The calls on a matrix in a host's own memory, but for those that take ggml's blocks. */
#include "libpack/matrix.h"

#include "libpack/sources.h"
#include "runtime/sized.h"
#include "weights/layout/packer.h"
#include "weights/layout/panels.h"
#include "weights/quantize/scalar_quantize.h"

static status_t describe_matrix(const opscope_matrix *matrix, host_matrix_t *out) {
    *out = (host_matrix_t){.rows = matrix->rows,
                           .cols = matrix->cols,
                           .count = max_size(matrix->count, 1),
                           .weights = matrix->weights};
    if (!matrix->storage || !out->rows || !out->cols)
        return FAIL(BAD_INPUT, "a matrix needs `rows`, `cols` and a `storage`");
    TRY(require_shape_within_limits(out->rows, out->cols));
    TRY(format_parse_storage(matrix->storage, &out->storage));
    if (out->storage.inner_dim > out->cols)
        return FAIL(BAD_INPUT, "%s needs more than %zu columns", matrix->storage, out->cols);
    out->matrix_bytes = packed_size(&panel_packer, &out->storage, out->rows, out->cols);
    if (saturating_product(out->count, out->rows) > UINT32_MAX)
        return FAIL(BAD_INPUT, "%zu matrices of %zu rows are past the limit of %u rows in a stack",
                    out->count, out->rows, UINT32_MAX);
    if (saturating_product(out->count, out->matrix_bytes) > PTRDIFF_MAX)
        return FAIL(BAD_INPUT, "%zu matrices of %zu bytes do not fit in memory", out->count,
                    out->matrix_bytes);
    return OK;
}

static opscope_status read_description(const opscope_matrix *matrix, host_matrix_t *out) {
    if (!matrix)
        return OPSCOPE_FAIL(OPSCOPE_INVALID_ARGUMENT, "`matrix` is a null pointer");
    opscope_matrix full_matrix;
    OPSCOPE_TRY(read_sized(&full_matrix, sizeof full_matrix, matrix,
                           SIZE_THROUGH(opscope_matrix, weights), "opscope_matrix"));
    return to_public_status(describe_matrix(&full_matrix, out));
}

opscope_status read_host_matrix(const opscope_matrix *matrix, host_matrix_t *out) {
    OPSCOPE_TRY(read_description(matrix, out));
    if (!out->weights || (uintptr_t)out->weights % LINE_BYTES)
        return OPSCOPE_FAIL(OPSCOPE_INVALID_ARGUMENT,
                            "a matrix needs `weights`, which must begin at a multiple of 64");
    if (out->storage.structure == STRUCTURE_LOW_RANK)
        return OPSCOPE_FAIL(OPSCOPE_UNSUPPORTED, "only opscope-gen packs and unpacks low rank");
    return OPSCOPE_OK;
}

opscope_status opscope_packed_size(const opscope_matrix *matrix, size_t *size) {
    if (!size)
        return OPSCOPE_FAIL(OPSCOPE_INVALID_ARGUMENT, "`size` is a null pointer");
    host_matrix_t described;
    OPSCOPE_TRY(read_description(matrix, &described));
    *size = described.count * described.matrix_bytes;
    return OPSCOPE_OK;
}

typedef struct {
    host_matrix_t matrix;
    opscope_floats floats; /* or ... */
    opscope_codes codes;
} fill_job_t;

typedef struct {
    const row_reader_t *stack;
    size_t first_row;
} slice_t;

static status_t read_slice(const row_reader_t *reader, size_t first, size_t last, float *values) {
    const slice_t *slice = reader->context;
    return rows_copy(slice->stack, slice->first_row + first, slice->first_row + last, values);
}

static status_t quantize_matrix(const host_matrix_t *matrix, const row_reader_t *stack,
                                size_t index) {
    const slice_t slice = {stack, index * matrix->rows};
    const row_reader_t weights = {
        matrix->rows, matrix->cols,
        .values = stack->values ? stack->values + slice.first_row * matrix->cols : NULL,
        .read = read_slice, .context = &slice};
    SCOPED(quant_source_free) quant_source_t source = {0};
    SCOPED(encoded_free) encoded_t tensor = {0};
    TRY(quant_source_open(&weights, NULL, &source));
    TRY(scalar_quantize_as(&source, &matrix->storage, &tensor));
    return pack_into(&panel_packer, &tensor, matrix_start(matrix, index));
}

static status_t fill_from_floats(void *context) {
    const fill_job_t *job = context;
    const host_matrix_t *matrix = &job->matrix;
    stored_floats_t stored;
    row_reader_t stack;
    TRY(open_floats(matrix->count * matrix->rows, matrix->cols, &job->floats, &stored, &stack));
    for (size_t i = 0; i < matrix->count; i++)
        TRY(quantize_matrix(matrix, &stack, i));
    return OK;
}

opscope_status opscope_matrix_from_floats(const opscope_matrix *matrix,
                                          const opscope_floats *floats,
                                          const opscope_pack_options *options) {
    fill_job_t job;
    opscope_pack_options full_options;
    OPSCOPE_TRY(read_host_matrix(matrix, &job.matrix));
    OPSCOPE_TRY(read_floats(floats, &job.floats));
    OPSCOPE_TRY(read_pack_options(options, &full_options));
    return to_public_status(run_with_options(&full_options, fill_from_floats, &job));
}

static status_t fill_from_codes(void *context) {
    const fill_job_t *job = context;
    const host_matrix_t *matrix = &job->matrix;
    SCOPED(encoded_free) encoded_t stack = {0};
    TRY(import_codes_as(&job->codes, &matrix->storage, matrix->count * matrix->rows, matrix->cols,
                        &stack));
    for (size_t i = 0; i < matrix->count; i++) {
        const encoded_t slice = encoded_slice(&stack, i * matrix->rows, matrix->rows);
        TRY(pack_into(&panel_packer, &slice, matrix_start(matrix, i)));
    }
    return OK;
}

opscope_status opscope_matrix_from_codes(const opscope_matrix *matrix, const opscope_codes *codes,
                                         const opscope_pack_options *options) {
    fill_job_t job;
    opscope_pack_options full_options;
    OPSCOPE_TRY(read_host_matrix(matrix, &job.matrix));
    OPSCOPE_TRY(read_codes(codes, &job.codes));
    OPSCOPE_TRY(read_pack_options(options, &full_options));
    return to_public_status(run_with_options(&full_options, fill_from_codes, &job));
}

static status_t dequantize_rows(const host_matrix_t *matrix, const uint32_t *rows, size_t count,
                                float *values) {
    const size_t all_rows = matrix->count * matrix->rows;
    if (!rows && count > all_rows)
        return FAIL(BAD_INPUT, "%zu rows were asked for, of %zu", count, all_rows);
    for (size_t i = 0; rows && i < count; i++)
        if (rows[i] >= all_rows)
            return FAIL(BAD_INPUT, "rows[%zu] is %u, but there are only %zu", i, rows[i], all_rows);
    /* Rows in order are unpacked a panel at a time. */
    const size_t period = rows ? 1 : PANEL_N;
    SCOPED(encoded_free) encoded_t tensor = {0};
    TRY(encoded_create_periodic(&matrix->storage, matrix->rows, matrix->cols, period, &tensor));
    const uint8_t *current = NULL;
    for (size_t i = 0; i < count;) {
        const size_t number = rows ? rows[i] : i, first = number % matrix->rows;
        const size_t last = min_size(first + min_size(period, count - i), matrix->rows);
        uint8_t *bytes = matrix_start(matrix, number / matrix->rows);
        if (bytes != current) {
            transfer_panel_shared(false, &tensor, bytes);
            TRY(check_gather_indices(&tensor));
            current = bytes;
        }
        transfer_panel_rows(false, &tensor, first, last, bytes);
        TRY(encoded_dequantize_rows(&tensor, first, last, values + i * matrix->cols));
        i += last - first;
    }
    return OK;
}

opscope_status opscope_matrix_rows(const opscope_matrix *matrix, const uint32_t *rows, size_t count,
                                   float *values) {
    host_matrix_t described;
    OPSCOPE_TRY(read_host_matrix(matrix, &described));
    if (count && !values)
        return OPSCOPE_FAIL(OPSCOPE_INVALID_ARGUMENT, "`values` is a null pointer");
    return to_public_status(dequantize_rows(&described, rows, count, values));
}
