/* Quantizes a caller's floats, which are read in place. */
#include "libpack/sources.h"
#include "weights/quantize/scalar_quantize.h"

static status_t read_rows(const row_reader_t *reader, size_t first, size_t last, float *values) {
    const stored_floats_t *stored = reader->context;
    for (size_t row = first; row < last; row++, values += reader->cols)
        elements_to_floats(stored->type, stored->bytes + row * stored->pitch, reader->cols, values,
                           1);
    return OK;
}

static status_t read_columns(const row_reader_t *reader, size_t first, size_t last, float *values) {
    const stored_floats_t *stored = reader->context;
    const uint8_t *top = stored->bytes + first * stored->type.size;
    for (size_t col = 0; col < reader->cols; col++)
        elements_to_floats(stored->type, top + col * stored->pitch, last - first, values + col,
                           reader->cols);
    return OK;
}

status_t open_floats(size_t rows, size_t cols, const opscope_floats *floats,
                     stored_floats_t *stored, row_reader_t *out) {
    static const dtype_t types[] = {[OPSCOPE_F32] = {DTYPE_FLOAT, 4, false},
                                    [OPSCOPE_F16] = {DTYPE_FLOAT, 2, false},
                                    [OPSCOPE_BF16] = {DTYPE_BFLOAT, 2, false}};
    if (!floats->values || (size_t)floats->type >= COUNT_OF(types))
        return FAIL(BAD_INPUT, "give `values`, and a `type` of OPSCOPE_F32, _F16 or _BF16");
    const size_t length = floats->transposed ? rows : cols;
    const size_t lines = floats->transposed ? cols : rows;
    const size_t stride = floats->stride ? floats->stride : length;
    if (stride < length || saturating_product(stride, lines) > PTRDIFF_MAX / sizeof(float))
        return FAIL(BAD_INPUT, "a stride of %zu does not suit stored rows of %zu elements", stride,
                    length);
    const dtype_t type = types[floats->type];
    *stored = (stored_floats_t){floats->values, type, stride * type.size};
    *out = (row_reader_t){rows, cols, .read = floats->transposed ? read_columns : read_rows,
                          .context = stored};
    if (floats->type == OPSCOPE_F32 && !floats->transposed && stride == length &&
        (uintptr_t)floats->values % sizeof(float) == 0)
        out->values = floats->values;
    return rows_require_finite(out);
}

status_t quantize_floats(const opscope_pack_tensor *tensor, const opscope_floats *floats,
                         available_format_list_t *available, encoded_t *out, double *error) {
    if (!(tensor->max_error >= 0))
        return FAIL(BAD_INPUT, "max_error must be 0 or more");
    stored_floats_t stored;
    row_reader_t weights;
    TRY(open_floats(tensor->rows, tensor->cols, floats, &stored, &weights));
    SCOPED(quant_source_free) quant_source_t source = {0};
    TRY(quant_source_open(&weights, NULL, &source));
    TRY(settle_outlier_columns(&source, tensor->format, available));
    const error_budget_t budget = {.max_error = tensor->max_error > 0 ? tensor->max_error
                                                                      : DEFAULT_ERROR_BUDGET};
    SCOPED(storage_selection_free) storage_selection_t selection = {0};
    const status_t status =
        select_available_format(&source, available, &budget, scalar_quantize_as, &selection, out);
    if (status != OK)
        return status == BAD_INPUT ? UNAVAILABLE : status;
    *error = selection.best->weight_error.frobenius;
    /* opscope-gen would warn here, and a library cannot. */
    if (selection.best->error <= budget.max_error || (tensor->format && tensor->max_error == 0))
        return OK;
    return FAIL(
        UNAVAILABLE,
        "the most accurate format on offer, %s, has an error of %.3g, past %g; raise max_error, "
        "or use a kernel library with a finer format",
        format_storage_name(&out->format).text, selection.best->error, budget.max_error);
}
