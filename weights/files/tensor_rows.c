/* Converts rows of a stored tensor to f32. */
#include "weights/files/tensor_rows.h"

#include "base/simd.h"
#include "weights/formats/half.h"

/* The dtypes that checkpoints commonly use have loops that vectorize. */
VECTORIZED static void widen(dtype_t type, const uint8_t *restrict bytes, size_t count,
                             float *restrict values) {
    uint16_t half;
    const bool is_float = type.kind == DTYPE_FLOAT && !type.big_endian;
    if (is_float && type.size == sizeof *values) {
        memcpy(values, bytes, count * sizeof *values);
    } else if (is_float && type.size == sizeof half) {
        for (size_t i = 0; i < count; i++) {
            memcpy(&half, bytes + i * sizeof half, sizeof half);
            values[i] = f16_to_float(half);
        }
    } else if (type.kind == DTYPE_BFLOAT && !type.big_endian) {
        for (size_t i = 0; i < count; i++) {
            memcpy(&half, bytes + i * sizeof half, sizeof half);
            values[i] = bf16_to_float(half);
        }
    } else {
        elements_to_floats(type, bytes, count, values, 1);
    }
}

static status_t read_by_rows(const row_reader_t *reader, size_t first, size_t last, float *values) {
    const stored_tensor_t *tensor = reader->context;
    widen(tensor->type, tensor->bytes + first * reader->cols * tensor->type.size,
          (last - first) * reader->cols, values);
    return OK;
}

/* A tile at a time, so that both its reads and its writes take whole cache lines. */
static status_t read_by_columns(const row_reader_t *reader, size_t first, size_t last,
                                float *values) {
    enum { TILE_ROWS = 32, TILE_COLS = 16 };
    const stored_tensor_t *tensor = reader->context;
    const size_t size = tensor->type.size, cols = reader->cols;
    float tile[TILE_COLS][TILE_ROWS];
    for (size_t row = first; row < last; row += TILE_ROWS, values += TILE_ROWS * cols) {
        const size_t height = min_size(TILE_ROWS, last - row);
        for (size_t col = 0; col < cols; col += TILE_COLS) {
            const size_t width = min_size(TILE_COLS, cols - col);
            for (size_t j = 0; j < width; j++)
                widen(tensor->type, tensor->bytes + ((col + j) * reader->rows + row) * size, height,
                      tile[j]);
            for (size_t i = 0; i < height; i++)
                for (size_t j = 0; j < width; j++)
                    values[i * cols + col + j] = tile[j][i];
        }
    }
    return OK;
}

status_t tensor_rows(const stored_tensor_t *tensor, row_reader_t *out) {
    const dtype_t type = tensor->type;
    if (type.kind == DTYPE_UNSUPPORTED)
        return FAIL(BAD_INPUT, "elements of type %s are not supported; convert them to float32",
                    tensor->type_name);
    if (tensor->column_major && tensor->rank > 2)
        return FAIL(BAD_INPUT, "Fortran order needs at most two dimensions; save it in C order");
    size_t rows = 1;
    for (size_t i = 0; i + 1 < tensor->rank; i++)
        rows = saturating_product(rows, tensor->shape[i]);
    const size_t cols = tensor->rank ? tensor->shape[tensor->rank - 1] : 1;
    TRY(require_shape_within_limits(rows, cols));
    *out = (row_reader_t){rows, cols, .read = tensor->column_major ? read_by_columns : read_by_rows,
                          .context = tensor};
    if (!tensor->column_major && type.kind == DTYPE_FLOAT && type.size == 4 && !type.big_endian &&
        (uintptr_t)tensor->bytes % sizeof(float) == 0)
        out->values = (const float *)tensor->bytes;
    return OK;
}

status_t tensor_load(const stored_tensor_t *tensor, matrix_t *out) {
    row_reader_t reader;
    TRY(tensor_rows(tensor, &reader));
    return rows_read_all(&reader, out);
}

void tensor_transpose(stored_tensor_t *tensor) {
    const size_t rows = tensor->shape[0];
    tensor->shape[0] = tensor->shape[1];
    tensor->shape[1] = rows;
    tensor->column_major = !tensor->column_major;
}
