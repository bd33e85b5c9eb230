/* Finds a tensor's bytes, and checks them against its shape. */
#include "weights/files/onnx_tensor.h"

#include <stdio.h>
#include <string.h>

#include "weights/files/model_folder.h"
#include "weights/files/protobuf.h"
#include "weights/files/scratch.h"

enum { EXTERNAL = 1 };

/* By ONNX's number for each. The bytes of a type with no bits are not looked at. */
static const struct {
    const char *name;
    size_t bits;
} types[] = {[1] = {"F32", 32},          [2] = {"U8", 8},           [3] = {"I8", 8},
             [4] = {"U16", 16},          [5] = {"I16", 16},         [6] = {"I32", 32},
             [ONNX_INT64] = {"I64", 64}, [8] = {"STRING", 0},       [9] = {"BOOL", 8},
             [10] = {"F16", 16},         [11] = {"F64", 64},        [12] = {"U32", 32},
             [13] = {"U64", 64},         [14] = {"C64", 0},         [15] = {"C128", 0},
             [16] = {"BF16", 16},        [17] = {"F8_E4M3", 8},     [18] = {"F8_E4M3FNUZ", 8},
             [19] = {"F8_E5M2", 8},      [20] = {"F8_E5M2FNUZ", 8}, [21] = {"U4", 4},
             [22] = {"I4", 4},           [23] = {"F4", 4},          [24] = {"F8_E8M0", 8},
             [25] = {"U2", 2},           [26] = {"I2", 2}};

static bool is_known_type(int64_t number) {
    return number > 0 && (size_t)number < COUNT_OF(types);
}

bool onnx_is_float_type(int64_t data_type) {
    return is_known_type(data_type) && dtype_is_float(dtype_from_name(types[data_type].name));
}

void onnx_source_free(onnx_source_t *source) {
    json_decref(source->map_indices);
}

static status_t wrong_size(const stored_tensor_t *tensor) {
    return FAIL(BAD_INPUT, "it does not hold the %zu bytes that its shape needs; export it again",
                tensor->size);
}

static status_t take_whole(mapped_file_t bytes, stored_tensor_t *tensor) {
    tensor->bytes = bytes.bytes;
    return bytes.size == tensor->size ? OK : wrong_size(tensor);
}

/* Each varint holds one element's bits, or one byte of packed elements. */
static status_t decode_varints(mapped_file_t rest, size_t width, tensor_file_t *file,
                               stored_tensor_t *tensor) {
    enum { CHUNK_BYTES = 1 << 16 };
    if (tensor->size / width > rest.size)
        return wrong_size(tensor);
    TRY(scratch_reserve(file, tensor->size, &tensor->bytes));
    uint8_t chunk[CHUNK_BYTES];
    for (size_t done = 0; done < tensor->size; done += CHUNK_BYTES) {
        const size_t length = min_size(CHUNK_BYTES, tensor->size - done);
        for (size_t at = 0; at < length; at += width) {
            uint64_t number;
            if (!protobuf_take_varint(&rest, &number))
                return wrong_size(tensor);
            memcpy(chunk + at, &number, width);
        }
        TRY(scratch_write(file, chunk, length));
    }
    return rest.size ? wrong_size(tensor) : OK;
}

static status_t read_listed(const Onnx__Tensor *message, size_t bits, tensor_file_t *file,
                            stored_tensor_t *tensor) {
    const dtype_kind_t kind = tensor->type.kind;
    if (kind == DTYPE_FLOAT && bits >= 32)
        return take_whole(protobuf_bytes(bits == 32 ? message->float_data : message->double_data),
                          tensor);
    const ProtobufCBinaryData list = kind == DTYPE_UNSIGNED && bits >= 32 ? message->uint64_data
                                     : bits == 64                         ? message->int64_data
                                                                          : message->int32_data;
    return decode_varints(protobuf_bytes(list), divide_up(bits, 8), file, tensor);
}

/* NULL if the tensor does not have it. */
static const char *external_setting(const Onnx__Tensor *message, const char *key) {
    for (size_t i = message->n_external_data; i-- > 0;)
        if (strcmp(message->external_data[i]->key, key) == 0)
            return message->external_data[i]->value;
    return NULL;
}

/* Leaves `number` as it is if the tensor does not have it. */
static status_t external_number(const Onnx__Tensor *message, const char *key, size_t *number) {
    const char *text = external_setting(message, key);
    if (!text)
        return OK;
    *number = strtoul(text, NULL, 10);
    if (!*text || text[strspn(text, "0123456789")])
        return FAIL(BAD_INPUT, "the %s of its external data, '%.40s', is not a number", key, text);
    return OK;
}

static status_t map_external(onnx_source_t *source, const char *location, mapped_file_t *out) {
    path_t real;
    TRY(model_folder_resolve(source->path, location, &real));
    const json_t *index = json_object_get(source->map_indices, real.text);
    if (index) {
        *out = source->file->maps[json_integer_value(index)];
        return OK;
    }
    if (json_object_set_new_nocheck(source->map_indices, real.text,
                                    json_integer((json_int_t)source->file->map_count)) != 0)
        return FAIL(SYSTEM_ERROR, "out of memory");
    return tensor_file_map(source->file, real.text, out);
}

static status_t read_external(onnx_source_t *source, const Onnx__Tensor *message,
                              stored_tensor_t *tensor) {
    const char *location = external_setting(message, "location");
    size_t offset = 0, length = tensor->size;
    mapped_file_t map = {0};
    TRY(external_number(message, "offset", &offset));
    TRY(external_number(message, "length", &length));
    TRY(with_context("its external data", map_external(source, location ? location : "", &map)));
    if (offset > map.size || length > map.size - offset)
        return FAIL(BAD_INPUT, "truncated: it runs past the end of %s; download that again",
                    location);
    return take_whole((mapped_file_t){map.bytes + offset, length}, tensor);
}

static status_t read_shape(const Onnx__Tensor *message, stored_tensor_t *out) {
    TRY(require_rank_within_limit(message->n_dims));
    out->rank = message->n_dims;
    for (size_t i = 0; i < out->rank; i++) {
        if (message->dims[i] < 0)
            return FAIL(BAD_INPUT, "it has a negative dimension; export the model again");
        out->shape[i] = (size_t)message->dims[i];
    }
    return OK;
}

status_t onnx_tensor_read(onnx_source_t *source, const Onnx__Tensor *message,
                          stored_tensor_t *out) {
    *out = (stored_tensor_t){0};
    TRY(read_shape(message, out));
    if (message->has_segment)
        return FAIL(BAD_INPUT, "it is stored in segments, which is not supported; export it whole");
    if (!is_known_type(message->data_type)) {
        snprintf(out->type_name, sizeof out->type_name, "#%d", message->data_type);
        return OK;
    }
    const size_t bits = types[message->data_type].bits;
    snprintf(out->type_name, sizeof out->type_name, "%s", types[message->data_type].name);
    out->type = dtype_from_name(out->type_name);
    out->size = divide_up(saturating_product(tensor_element_count(out), bits), 8);
    if (out->size == 0)
        return OK;
    if (message->data_location == EXTERNAL)
        return read_external(source, message, out);
    return message->has_raw_data ? take_whole(protobuf_bytes(message->raw_data), out)
                                 : read_listed(message, bits, source->file, out);
}
