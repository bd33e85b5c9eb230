/* Reads and writes .npy. The header is a Python dict with three known keys. */
#include "weights/files/npy.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

static const char magic[] = "\x93NUMPY";
enum { MAGIC_SIZE = sizeof magic - 1 };

bool npy_matches(const mapped_file_t *map) {
    return map->size >= MAGIC_SIZE && memcmp(map->bytes, magic, MAGIC_SIZE) == 0;
}

static const char *skip_spaces(const char *text) {
    return text + strspn(text, " \t\r\n");
}

/* The text after `'key':`, or "" if the key is absent. */
static const char *value_of(const char *header, const char *key) {
    const char *position = strstr(header, key);
    if (!position || (position[strlen(key)] != '\'' && position[strlen(key)] != '"'))
        return "";
    position = skip_spaces(position + strlen(key) + 1);
    return *position == ':' ? skip_spaces(position + 1) : "";
}

static bool parse_type(const char *text, stored_tensor_t *out) {
    if (*text == '[') {
        snprintf(out->type_name, sizeof out->type_name, "record");
        return true;
    }
    if (*text != '\'' && *text != '"')
        return false;
    const char *code = ++text;
    const int length = (int)strcspn(text, "'\"");
    const bool big_endian = *code == '>';
    code += *code && strchr("<>|=", *code);
    snprintf(out->type_name, sizeof out->type_name, "%s'%.*s'", *code == 'c' ? "complex " : "",
             length, text);
    const size_t size = *code ? strtoul(code + 1, NULL, 10) : 0;
    const bool is_word = size == 1 || size == 2 || size == 4 || size == 8;
    if (*code == 'f' && size > 1 && (is_word || size == sizeof(long double)))
        out->type = (dtype_t){DTYPE_FLOAT, size, big_endian};
    else if (is_word && strchr("iub", *code))
        out->type = (dtype_t){*code == 'i' ? DTYPE_SIGNED : DTYPE_UNSIGNED, size, big_endian};
    return true;
}

static bool parse_shape(const char *text, stored_tensor_t *out) {
    if (*text != '(')
        return false;
    text = skip_spaces(text + 1);
    while (isdigit((unsigned char)*text) && out->rank < MAX_TENSOR_RANK) {
        char *end;
        out->shape[out->rank++] = strtoul(text, &end, 10);
        text = skip_spaces(end + (*end == 'L')); /* Python 2 marked its long integers */
        if (*text != ',')
            break;
        text = skip_spaces(text + 1);
    }
    return *text == ')';
}

static bool parse_header(const char *header, stored_tensor_t *out) {
    const char *order = value_of(header, "fortran_order");
    out->column_major = strncmp(order, "True", 4) == 0;
    return (out->column_major || strncmp(order, "False", 5) == 0) &&
           parse_type(value_of(header, "descr"), out) &&
           parse_shape(value_of(header, "shape"), out);
}

status_t npy_read_header(const mapped_file_t *map, stored_tensor_t *out) {
    const unsigned version = map->size > MAGIC_SIZE ? map->bytes[MAGIC_SIZE] : 1;
    if (version < 1 || version > 3)
        return FAIL(BAD_INPUT, ".npy version %u is not supported; save it with numpy.save",
                    version);
    const size_t length_size = version == 1 ? 2 : 4, start = MAGIC_SIZE + 2 + length_size;
    size_t length = 0;
    if (map->size >= start)
        memcpy(&length, map->bytes + start - length_size, length_size);
    if (length > MAX_NPY_HEADER_BYTES - start)
        return FAIL(BAD_INPUT, "its .npy header is corrupt, or past the limit of %d bytes",
                    MAX_NPY_HEADER_BYTES);
    if (map->size < start + length)
        return FAIL(BAD_INPUT, "truncated within its .npy header; save it again");

    AUTO_FREE char *header = NULL;
    TRY(ALLOCATE(header, length + 1));
    memcpy(header, map->bytes + start, length);
    *out = (stored_tensor_t){.bytes = map->bytes + start + length};
    if (parse_header(header, out))
        return OK;
    if (out->rank == MAX_TENSOR_RANK)
        return require_rank_within_limit(MAX_TENSOR_RANK + 1);
    return FAIL(BAD_INPUT, "its .npy header is malformed; save it again with numpy.save");
}

status_t npy_read(const mapped_file_t *map, const char *name, tensor_file_t *file) {
    stored_tensor_t tensor;
    TRY(npy_read_header(map, &tensor));
    const size_t held = map->size - (size_t)(tensor.bytes - map->bytes);
    if (held < tensor_byte_count(&tensor))
        return FAIL(BAD_INPUT, "truncated: its shape needs %zu bytes and it has %zu; save it again",
                    tensor_byte_count(&tensor), held);
    return tensor_file_add(file, name, &tensor);
}

status_t npy_write(const char *name, const size_t *shape, size_t rank, const float *values) {
    enum { PREFIX = MAGIC_SIZE + 4, ALIGNMENT = 64 };
    SCOPED(buffer_free) buffer_t content = {0};
    buffer_append(&content, "\x93NUMPY\1\0\0\0", PREFIX);
    buffer_printf(&content, "{'descr': '<f4', 'fortran_order': False, 'shape': (");
    size_t count = 1;
    for (size_t i = 0; i < rank; i++) {
        buffer_printf(&content, "%zu, ", shape[i]);
        count *= shape[i];
    }
    buffer_printf(&content, "), }%*s\n", (int)(ALIGNMENT - (content.size + 5) % ALIGNMENT), "");
    const uint16_t length = (uint16_t)(content.size - PREFIX);
    buffer_append(&content, values, count * sizeof *values);
    TRY(buffer_status(&content));
    memcpy(content.data + PREFIX - sizeof length, &length, sizeof length);
    return file_write(name, content.data, content.size);
}
