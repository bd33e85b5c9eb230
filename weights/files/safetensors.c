/* Reads a safetensors file. */
#include "weights/files/safetensors.h"

#include <stdio.h>
#include <string.h>

#include "weights/files/configs.h"

static uint64_t header_length(const mapped_file_t *map) {
    uint64_t length;
    memcpy(&length, map->bytes, sizeof length);
    return length;
}

bool safetensors_matches(const mapped_file_t *map) {
    return map->size > sizeof(uint64_t) && map->bytes[sizeof(uint64_t)] == '{' &&
           header_length(map) <= MAX_HEADER_BYTES;
}

bool safetensors_header_too_long(const mapped_file_t *map) {
    return map->size >= sizeof(uint64_t) + 2 &&
           memcmp(map->bytes + sizeof(uint64_t), "{\"", 2) == 0 &&
           header_length(map) > MAX_HEADER_BYTES;
}

static bool read_shape(const json_t *shape, stored_tensor_t *out) {
    out->rank = json_array_size(shape);
    if (!json_is_array(shape))
        return false;
    for (size_t i = 0; i < out->rank; i++) {
        const json_t *extent = json_array_get(shape, i);
        if (!json_is_integer(extent) || json_integer_value(extent) < 0)
            return false;
        out->shape[i] = (size_t)json_integer_value(extent);
    }
    return true;
}

static status_t read_entry(json_t *entry, const uint8_t *data, size_t size, stored_tensor_t *out) {
    const char *type_name;
    json_t *shape;
    json_int_t begin, end;
    TRY(require_rank_within_limit(json_array_size(json_object_get(entry, "shape"))));
    if (json_unpack(entry, "{s:s, s:o, s:[II!]}", "dtype", &type_name, "shape", &shape,
                    "data_offsets", &begin, &end) != 0 ||
        !read_shape(shape, out) || begin < 0 || end < begin)
        return FAIL(BAD_INPUT, "its entry in the header is malformed; export the file again");
    if ((size_t)end > size)
        return FAIL(BAD_INPUT, "truncated: it ends at byte %lld of %zu; download the file again",
                    (long long)end, size);
    snprintf(out->type_name, sizeof out->type_name, "%s", type_name);
    out->type = dtype_from_name(type_name);
    out->bytes = data + begin;
    out->size = (size_t)(end - begin);
    if (out->type.kind != DTYPE_UNSUPPORTED && tensor_byte_count(out) != (size_t)(end - begin))
        return FAIL(BAD_INPUT, "its shape does not match its %lld bytes; export the file again",
                    (long long)(end - begin));
    return OK;
}

/* Where shards disagree the later value gets another key, which no importer takes for understood.
 */
static void keep_metadata(json_t *metadata, tensor_file_t *file) {
    const char *key;
    json_t *value;
    json_object_foreach(metadata, key, value) {
        if (!file->metadata)
            file->metadata = json_object();
        const json_t *earlier = json_object_get(file->metadata, key);
        SCOPED(buffer_free) buffer_t name = {0};
        buffer_printf(&name, earlier && !json_equal(earlier, value) ? "%s of another shard" : "%s",
                      key);
        json_object_set(file->metadata, buffer_text(&name), value);
    }
}

status_t safetensors_read(const mapped_file_t *map, tensor_file_t *file) {
    const uint8_t *text = map->bytes + sizeof(uint64_t);
    const size_t length = header_length(map), held = map->size - sizeof(uint64_t);
    if (length > held)
        return FAIL(BAD_INPUT, "truncated within its safetensors header; download it again");
    TRY(require_json_within_limits(&(mapped_file_t){text, length}));
    json_error_t error;
    json_auto_t *header = json_loadb((const char *)text, length, JSON_REJECT_DUPLICATES, &error);
    if (!header)
        return FAIL(BAD_INPUT, "its safetensors header is not valid JSON (%s); export it again",
                    error.text);
    file->has_names = true;
    keep_metadata(json_object_get(header, "__metadata__"), file);
    size_t used = 0;
    const char *name;
    json_t *entry;
    json_object_foreach(header, name, entry) {
        if (strcmp(name, "__metadata__") == 0)
            continue;
        stored_tensor_t tensor = {0};
        TRY(require_name_within_limit(name, strlen(name)));
        TRY(with_context(name, read_entry(entry, text + length, held - length, &tensor)));
        /* The format forbids it, and importers would go through the same bytes again and again. */
        if ((used += tensor.size) > held - length)
            return FAIL(BAD_INPUT, "its tensors overlap; export the file again");
        TRY(tensor_file_add(file, name, &tensor));
    }
    return OK;
}
