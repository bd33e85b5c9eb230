/* Reads a layer's values. */
#include "weights/import/layer.h"

#include <string.h>

#include "weights/files/tensor_rows.h"
#include "weights/import/groups.h"

stored_tensor_t layer_tensor(const layer_t *self, size_t index) {
    stored_tensor_t piece = *self->tensors[index];
    if (!self->slices)
        return piece;
    piece.size /= self->slices;
    piece.bytes += self->slice * piece.size;
    piece.rank--;
    memmove(piece.shape, piece.shape + 1, piece.rank * sizeof *piece.shape);
    return piece;
}

size_t layer_size(const layer_t *self) {
    size_t size = 0;
    for (size_t i = 0; i < MAX_LAYER_TENSORS; i++)
        size += self->tensors[i] ? layer_tensor(self, i).size : 0;
    return size;
}

void layer_transpose(layer_t *self) {
    const size_t rows = self->rows;
    self->rows = self->cols;
    self->cols = rows;
    self->transposed = !self->transposed;
}

digest_t layer_digest(const layer_t *self) {
    const size_t shape[] = {self->rows, self->cols, self->transposed};
    digest_t all = digest_with_text(digest_of(shape, sizeof shape), self->origin);
    all = digest_with(all, &self->params, sizeof self->params);
    for (size_t i = 0; i < MAX_LAYER_TENSORS; i++) {
        const stored_tensor_t piece =
            self->tensors[i] ? layer_tensor(self, i) : (stored_tensor_t){0};
        all = digest_with_tensor(all, &piece);
    }
    return self->has_multiplier ? digest_with(all, &self->multiplier, sizeof self->multiplier)
                                : all;
}

static status_t open_plain(const layer_t *self, opened_layer_t *out) {
    out->plain = layer_tensor(self, PLAIN_VALUES);
    out->plain.rank = 2; /* any more are 1 long */
    out->plain.shape[self->transposed] = self->rows;
    out->plain.shape[!self->transposed] = self->cols;
    if (self->transposed)
        tensor_transpose(&out->plain);
    TRY(tensor_rows(&out->plain, &out->rows));
    const stored_tensor_t *magnitudes = self->tensors[PLAIN_MAGNITUDES];
    if (!magnitudes && !self->has_multiplier)
        return OK;
    TRY(scaled_rows_create(&out->rows, self->has_multiplier ? self->multiplier : 1, &out->scaled));
    if (magnitudes)
        TRY(scaled_rows_normalize(&out->scaled, magnitudes, self->transposed));
    out->rows = scaled_rows_reader(&out->scaled);
    return OK;
}

status_t layer_open(const layer_t *self, opened_layer_t *out) {
    *out = (opened_layer_t){0};
    if (!self->import)
        return open_plain(self, out);
    TRY(self->import(self, &out->imported));
    if (self->has_multiplier)
        TRY(multiply_encoded(&out->imported, self->multiplier));
    out->rows = encoded_rows(&out->imported);
    return OK;
}

void opened_layer_free(opened_layer_t *subject) {
    encoded_free(&subject->imported);
    scaled_rows_free(&subject->scaled);
}
