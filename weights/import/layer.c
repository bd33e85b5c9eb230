/* Reads a layer's values. */
#include "weights/import/layer.h"

#include <string.h>

#include "weights/files/tensor_rows.h"
#include "weights/import/ggml.h"
#include "weights/import/groups.h"

stored_tensor_t layer_tensor(const layer_t *layer, size_t index) {
    stored_tensor_t tensor = *layer->tensors[index];
    if (!layer->slices)
        return tensor;
    tensor.size /= layer->slices;
    tensor.bytes += layer->slice * tensor.size;
    tensor.rank--;
    memmove(tensor.shape, tensor.shape + 1, tensor.rank * sizeof *tensor.shape);
    return tensor;
}

size_t layer_size(const layer_t *layer) {
    size_t size = 0;
    for (size_t i = 0; i < MAX_LAYER_TENSORS; i++)
        size += layer->tensors[i] ? layer_tensor(layer, i).size : 0;
    return size;
}

void layer_transpose(layer_t *layer) {
    const size_t rows = layer->rows;
    layer->rows = layer->cols;
    layer->cols = rows;
    layer->transposed = !layer->transposed;
}

digest_t layer_digest(const layer_t *layer) {
    const size_t shape[] = {layer->rows, layer->cols, layer->transposed};
    digest_t digest = digest_with_text(digest_of(shape, sizeof shape), layer->origin);
    digest = digest_with(digest, &layer->params, sizeof layer->params);
    for (size_t i = 0; i < MAX_LAYER_TENSORS; i++) {
        const stored_tensor_t tensor =
            layer->tensors[i] ? layer_tensor(layer, i) : (stored_tensor_t){0};
        digest = digest_with_tensor(digest, &tensor);
    }
    return layer->has_multiplier ? digest_with(digest, &layer->multiplier, sizeof layer->multiplier)
                                 : digest;
}

static status_t open_plain(const layer_t *layer, opened_layer_t *out) {
    out->plain = layer_tensor(layer, PLAIN_VALUES);
    out->plain.rank = 2; /* any more are 1 long */
    out->plain.shape[layer->transposed] = layer->rows;
    out->plain.shape[!layer->transposed] = layer->cols;
    if (layer->transposed)
        tensor_transpose(&out->plain);
    TRY(tensor_rows(&out->plain, &out->rows));
    const stored_tensor_t *magnitudes = layer->tensors[PLAIN_MAGNITUDES];
    if (!magnitudes && !layer->has_multiplier)
        return OK;
    TRY(scaled_rows_create(&out->rows, layer->has_multiplier ? layer->multiplier : 1,
                           &out->scaled));
    if (magnitudes)
        TRY(scaled_rows_normalize(&out->scaled, magnitudes, layer->transposed));
    out->rows = scaled_rows_reader(&out->scaled);
    return OK;
}

status_t layer_open(const layer_t *layer, opened_layer_t *out) {
    *out = (opened_layer_t){0};
    if (!layer->import)
        return open_plain(layer, out);
    TRY(layer->import(layer, &out->imported));
    if (layer->has_multiplier)
        TRY(multiply_encoded(&out->imported, layer->multiplier));
    out->rows = encoded_rows(&out->imported);
    return OK;
}

status_t layer_require_finite(const layer_t *layer) {
    if (layer->import == ggml_import_blocks && !layer->has_multiplier) {
        const stored_tensor_t tensor = layer_tensor(layer, 0);
        if (ggml_is_surely_finite(tensor.blocks, tensor.type.big_endian, tensor.bytes,
                                  layer->rows * layer->cols))
            return OK;
    }
    SCOPED(opened_layer_free) opened_layer_t opened = {0};
    TRY(layer_open(layer, &opened));
    return rows_require_finite(&opened.rows);
}

void opened_layer_free(opened_layer_t *opened) {
    encoded_free(&opened->imported);
    scaled_rows_free(&opened->scaled);
}
