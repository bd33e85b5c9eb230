/* Opens a model, and reads some of its layers' values. */
#include "tests/fuzz/models.h"

#include "weights/formats/names.h"

enum { MAX_LAYERS_READ = 8, MAX_VALUES_READ = 1 << 14 };

/* The first rows and the last, which is where a wrong size shows. */
void read_rows(const row_reader_t *reader) {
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

void read_model(const weights_request_t *request) {
    SCOPED(selection_close) selection_t choice = {0};
    if (!accepts(selection_open(request, &choice)))
        return;
    for (size_t i = 0; i < choice.count; i++)
        if (i < MAX_LAYERS_READ || i == choice.count - 1)
            read_layer(choice.layers[i]);
}
