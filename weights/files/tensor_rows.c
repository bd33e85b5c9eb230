/* Converts rows of a stored tensor to f32. */
#include "weights/files/tensor_rows.h"

static status read_by_rows(const row_reader *self, size_t first, size_t last, float *values) {
    const stored_tensor *tensor = self->context;
    elements_to_floats(tensor->type, tensor->bytes + first * self->cols * tensor->type.size,
                       (last - first) * self->cols, values, 1);
    return OK;
}

static status read_by_columns(const row_reader *self, size_t first, size_t last, float *values) {
    /* Columns are written in short pieces, so that their cache lines fill before they leave. */
    enum { PIECE = 8 };
    const stored_tensor *tensor = self->context;
    for (size_t row = first; row < last; row += PIECE, values += PIECE * self->cols)
        for (size_t col = 0; col < self->cols; col++)
            elements_to_floats(tensor->type,
                               tensor->bytes + (col * self->rows + row) * tensor->type.size,
                               min_size(PIECE, last - row), values + col, self->cols);
    return OK;
}

status tensor_rows(const stored_tensor *tensor, row_reader *out) {
    const element_type type = tensor->type;
    if (type.kind == ELEMENT_UNSUPPORTED)
        return FAIL(BAD_INPUT, "elements of type %s are not supported; convert them to float32",
                    tensor->type_name);
    if (tensor->column_major && tensor->rank > 2)
        return FAIL(BAD_INPUT, "Fortran order needs at most two dimensions; save it in C order");
    size_t rows = 1;
    for (size_t i = 0; i + 1 < tensor->rank; i++)
        rows = saturating_product(rows, tensor->shape[i]);
    const size_t cols = tensor->rank ? tensor->shape[tensor->rank - 1] : 1;
    if (rows > LARGEST_DIMENSION || cols > LARGEST_DIMENSION)
        return FAIL(BAD_INPUT, "%zu x %zu is past the limit of %d a side", rows, cols,
                    LARGEST_DIMENSION);
    *out = (row_reader){rows, cols, .read = tensor->column_major ? read_by_columns : read_by_rows,
                        .context = tensor};
    if (!tensor->column_major && type.kind == ELEMENT_FLOAT && type.size == 4 && !type.big_endian &&
        (uintptr_t)tensor->bytes % sizeof(float) == 0)
        out->values = (const float *)tensor->bytes;
    return OK;
}

status tensor_load(const stored_tensor *tensor, matrix *out) {
    row_reader reader;
    TRY(tensor_rows(tensor, &reader));
    return rows_read_all(&reader, out);
}

void tensor_transpose(stored_tensor *tensor) {
    const size_t rows = tensor->shape[0];
    tensor->shape[0] = tensor->shape[1];
    tensor->shape[1] = rows;
    tensor->column_major = !tensor->column_major;
}
