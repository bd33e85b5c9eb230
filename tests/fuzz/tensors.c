/* Tensor files of every kind, and the importers, as far as the rows' values.
 *
 * An input is a byte of options, and then a folder's parts with "\n@@" between them. A part is a
 * line and some bytes. The line is a file's name, or else "NAME TYPE EXTENT..." for a tensor of
 * model.safetensors, which the bytes are repeated to fill. So a shape can change and leave the file
 * well formed, which is the only way to the importers' own checks. */
#include <stdio.h>
#include <string.h>

#include "base/log.h"
#include "tests/fuzz/models.h"
#include "weights/files/tensor_rows.h"

#define FOLDER "model"
enum { OPENS_FOLDER = 1, TRANSPOSES = 2, NAMES_ALL = 4, GIVES_SHAPE = 8, AS_ACTIVATIONS = 16 };
enum { LARGEST_TENSOR = 1 << 15 };

typedef struct {
    path_t first_file;
    json_t *header;
    buffer_t data;
} folder_t;

static void add_file(folder_t *out, const char *leaf, input_t content) {
    path_t name;
    if (!*leaf || *leaf == '.' || strchr(leaf, '/') || path_printf(&name, FOLDER "/%s", leaf) != OK)
        return;
    put_file(name.text, content.bytes, content.size);
    if (!out->first_file.text[0])
        out->first_file = name;
}

static void add_tensor(folder_t *out, char *line, input_t content) {
    json_auto_t *name = json_from_text(strsep(&line, " ")), *shape = json_array();
    const char *type = strsep(&line, " ");
    size_t size = max_size(dtype_from_name(type).size, 1);
    while (line) {
        const size_t extent = strtoul(strsep(&line, " "), NULL, 10);
        json_array_append_new(shape, json_integer((json_int_t)extent));
        size = saturating_product(size, extent);
    }
    if (size > LARGEST_TENSOR)
        return;
    const size_t start = out->data.size;
    append_repeated(&out->data, content, size);
    json_object_set_new(out->header, json_string_value(name),
                        json_pack("{s:o, s:O, s:[II]}", "dtype", json_from_text(type), "shape",
                                  shape, "data_offsets", (json_int_t)start,
                                  (json_int_t)out->data.size));
}

static void add_safetensors(folder_t *out) {
    AUTO_FREE char *header = json_dumps(out->header, JSON_COMPACT);
    const uint64_t length = strlen(header);
    SCOPED(buffer_free) buffer_t file = {0};
    buffer_append(&file, &length, sizeof length);
    buffer_append(&file, header, length);
    buffer_append(&file, buffer_text(&out->data), out->data.size);
    add_file(out, "model.safetensors", (input_t){(const uint8_t *)file.data, file.size});
}

static path_t write_folder(input_t rest) {
    folder_remove(FOLDER);
    PROMISE(folder_create(FOLDER, 0700) == OK);
    folder_t out = {.header = json_object()};
    while (rest.size) {
        input_t content = take_until(&rest, "\n@@");
        const input_t head = take_until(&content, "\n");
        char line[200];
        snprintf(line, sizeof line, "%.*s", (int)head.size, (const char *)head.bytes);
        if (strchr(line, ' '))
            add_tensor(&out, line, content);
        else
            add_file(&out, line, content);
    }
    if (json_object_size(out.header))
        add_safetensors(&out);
    json_decref(out.header);
    buffer_free(&out.data);
    return out.first_file;
}

/* Those are read whatever their shape, and with no importer. */
static void read_activations(const weights_request_t *request) {
    SCOPED(tensor_file_close) tensor_file_t file = {0};
    if (!accepts(tensor_file_open(request->path, &request->raw, &file)))
        return;
    tensor_file_digest(&file);
    row_reader_t reader;
    if (file.count && accepts(tensor_rows(&file.tensors[0], &reader)))
        read_rows(&reader);
}

void fuzz(const uint8_t *bytes, size_t size) {
    log_set_level(LOG_QUIET);
    input_t rest = {bytes, size};
    const unsigned options = take_byte(&rest);
    const path_t first_file = write_folder(rest);
    const char *everything = "*";
    weights_request_t request = {.path = options & OPENS_FOLDER ? FOLDER : first_file.text,
                                 .names = {options & NAMES_ALL ? 1 : 0, &everything},
                                 .transpose = options & TRANSPOSES};
    if (options & GIVES_SHAPE)
        request.raw = (raw_layout_t){2, 1 + options / 32, "f16"};
    (options & AS_ACTIVATIONS ? read_activations : read_model)(&request);
}
