/* Reads raw and .bin files, and writes .bin. */
#include "weights/files/raw.h"

#include <stdio.h>
#include <string.h>

enum { BIN_HEADER = 2 * sizeof(uint32_t) };

static stored_tensor_t describe(const raw_layout_t *raw, const uint8_t *bytes) {
    const char *type_name = raw->type_name ? raw->type_name : "f32";
    stored_tensor_t tensor = {.type = dtype_from_name(type_name),
                              .rank = 2,
                              .shape = {raw->rows, raw->cols},
                              .bytes = bytes};
    snprintf(tensor.type_name, sizeof tensor.type_name, "%s", type_name);
    return tensor;
}

bool raw_matches(const mapped_file_t *map, const raw_layout_t *raw) {
    const stored_tensor_t tensor = describe(raw, map->bytes);
    return map->size > 0 && tensor_byte_count(&tensor) == map->size;
}

status_t raw_read(const mapped_file_t *map, const char *name, const raw_layout_t *raw,
                  tensor_file_t *file) {
    const stored_tensor_t tensor = describe(raw, map->bytes);
    if (!raw_matches(map, raw))
        return FAIL(BAD_INPUT,
                    "%zu x %zu values of %s take %zu bytes but the file has %zu; check the shape "
                    "and type, and that the file is not truncated",
                    raw->rows, raw->cols, tensor.type_name, tensor_byte_count(&tensor), map->size);
    return tensor_file_add(file, name, &tensor);
}

static stored_tensor_t describe_bin(const mapped_file_t *map) {
    uint32_t header[2];
    memcpy(header, map->bytes, sizeof header);
    return describe(&(raw_layout_t){header[0], header[1], NULL}, map->bytes + BIN_HEADER);
}

bool bin_matches(const mapped_file_t *map) {
    if (map->size < BIN_HEADER)
        return false;
    const stored_tensor_t tensor = describe_bin(map);
    return tensor_byte_count(&tensor) == map->size - BIN_HEADER;
}

status_t bin_read(const mapped_file_t *map, const char *name, tensor_file_t *file) {
    if (map->size < BIN_HEADER)
        return FAIL(BAD_INPUT, "truncated: %zu bytes cannot hold a header; export it again",
                    map->size);
    const stored_tensor_t tensor = describe_bin(map);
    if (bin_matches(map))
        return tensor_file_add(file, name, &tensor);
    const size_t rows = tensor.shape[0], cols = tensor.shape[1], held = map->size - BIN_HEADER;
    if (rows > MAX_DIMENSION || cols > MAX_DIMENSION)
        return FAIL(
            BAD_INPUT,
            "not a safetensors, GGUF, PyTorch, ONNX or NumPy file, and as a .bin it would be "
            "%zu x %zu and truncated; if it holds raw values, give --shape RxC",
            rows, cols);
    return FAIL(BAD_INPUT,
                "%s: the header says %zu x %zu f32, which is %zu bytes, but %zu follow; export it "
                "again, or give --shape RxC if it has no header",
                held < tensor_byte_count(&tensor) ? "truncated" : "too long", rows, cols,
                tensor_byte_count(&tensor), held);
}

status_t bin_write(const char *name, const matrix_t *values) {
    const uint32_t header[] = {(uint32_t)values->rows, (uint32_t)values->cols};
    SCOPED(buffer_free) buffer_t content = {0};
    buffer_append(&content, header, sizeof header);
    buffer_append(&content, values->values, values->rows * values->cols * sizeof(float));
    TRY(buffer_status(&content));
    return file_write(name, content.data, content.size);
}
