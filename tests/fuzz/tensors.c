/* Tensor files of every kind, and the importers, as far as the rows' values.
 *
 * An input is a byte of options, and then a folder's parts with "\n@@" between them. A part is a
 * line and some bytes. The line is a file's name, or else "NAME TYPE EXTENT..." for a tensor of
 * model.safetensors, which the bytes are repeated to fill. So a shape can change and leave the file
 * well formed, which is the only way to the importers' own checks. */
#include <stdio.h>
#include <string.h>

#include "base/log.h"
#include "tests/fuzz/support.h"
#include "weights/files/tensor_rows.h"
#include "weights/formats/names.h"
#include "weights/import/selection.h"

#define FOLDER "model"
enum { OPENS_FOLDER = 1, TRANSPOSES = 2, NAMES_ALL = 4, GIVES_SHAPE = 8, AS_ACTIVATIONS = 16 };
enum { LARGEST_TENSOR = 1 << 15, MAX_LAYERS_READ = 8, MAX_VALUES_READ = 1 << 14 };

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

/* The first rows and the last, which is where a wrong size shows. */
static void read_rows(const row_reader_t *reader) {
    const size_t count = min_size(reader->rows, MAX_VALUES_READ / max_size(reader->cols, 1));
    for (size_t first = 0; count; first = reader->rows - count) {
        SCOPED(matrix_free) matrix_t block = {0};
        PROMISE(matrix_create(count, reader->cols, &block) == OK);
        accepts(rows_copy(reader, first, first + count, block.owned));
        if (first + count == reader->rows)
            return;
    }
}

static void read_layer(const layer_t *layer) {
    layer_digest(layer);
    SCOPED(opened_layer_free) opened_layer_t opened = {0};
    if (!accepts(layer_open(layer, &opened)))
        return;
    PROMISE(layer->rows && layer->rows == opened.rows.rows);
    PROMISE(layer->cols && layer->cols == opened.rows.cols);
    read_rows(&opened.rows);
    if (!opened_layer_encoded(&opened))
        return;
    format_t stored;
    PROMISE(format_parse_storage(format_storage_name(&opened.imported.format).text, &stored) == OK);
}

static void read_model(const weights_request_t *request) {
    SCOPED(selection_close) selection_t choice = {0};
    if (!accepts(selection_open(request, &choice)))
        return;
    for (size_t i = 0; i < choice.count; i++)
        if (i < MAX_LAYERS_READ || i == choice.count - 1)
            read_layer(choice.layers[i]);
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
