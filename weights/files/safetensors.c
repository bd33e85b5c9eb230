/* Reads safetensors. */
#include "weights/files/safetensors.h"

#include <stdio.h>
#include <string.h>

#include "base/json.h"

enum { LARGEST_HEADER = 100000000 }; /* the format's own limit */

static uint64_t header_length(const mapped_file *map) {
    uint64_t length;
    memcpy(&length, map->bytes, sizeof length);
    return length;
}

bool safetensors_matches(const mapped_file *map) {
    return map->size > sizeof(uint64_t) && map->bytes[sizeof(uint64_t)] == '{' &&
           header_length(map) <= LARGEST_HEADER;
}

static bool read_shape(const json_t *shape, stored_tensor *out) {
    out->rank = json_array_size(shape);
    if (!json_is_array(shape) || out->rank > LARGEST_RANK)
        return false;
    for (size_t i = 0; i < out->rank; i++) {
        const json_t *extent = json_array_get(shape, i);
        if (!json_is_integer(extent) || json_integer_value(extent) < 0)
            return false;
        out->shape[i] = (size_t)json_integer_value(extent);
    }
    return true;
}

static status read_entry(json_t *entry, const uint8_t *data, size_t size, stored_tensor *out) {
    const char *type_name;
    json_t *shape;
    json_int_t begin, end;
    if (json_unpack(entry, "{s:s, s:o, s:[II!]}", "dtype", &type_name, "shape", &shape,
                    "data_offsets", &begin, &end) != 0 ||
        !read_shape(shape, out) || begin < 0 || end < begin)
        return FAIL(BAD_INPUT, "its entry in the header is malformed; export the file again");
    if ((size_t)end > size)
        return FAIL(BAD_INPUT, "truncated: it ends at byte %lld of %zu; download the file again",
                    (long long)end, size);
    snprintf(out->type_name, sizeof out->type_name, "%s", type_name);
    out->type = element_type_named(type_name);
    out->bytes = data + begin;
    out->size = (size_t)(end - begin);
    if (out->type.kind != ELEMENT_UNSUPPORTED && tensor_byte_count(out) != (size_t)(end - begin))
        return FAIL(BAD_INPUT, "its shape does not match its %lld bytes; export the file again",
                    (long long)(end - begin));
    return OK;
}

status safetensors_read(tensor_file *file) {
    const uint8_t *text = file->map.bytes + sizeof(uint64_t);
    const size_t length = header_length(&file->map), held = file->map.size - sizeof(uint64_t);
    if (length > held)
        return FAIL(BAD_INPUT, "truncated within its safetensors header; download it again");
    json_error_t error;
    json_auto_t *header = json_loadb((const char *)text, length, JSON_REJECT_DUPLICATES, &error);
    if (!header)
        return FAIL(BAD_INPUT, "its safetensors header is not valid JSON (%s); export it again",
                    error.text);
    file->has_names = true;
    const char *name;
    json_t *entry;
    json_object_foreach(header, name, entry) {
        if (strcmp(name, "__metadata__") == 0)
            continue;
        stored_tensor tensor = {0};
        TRY(about(name, read_entry(entry, text + length, held - length, &tensor)));
        TRY(tensor_file_add(file, name, &tensor));
    }
    return OK;
}
