/* Every layer that a file holds. Importers are asked in turn, and each claims the tensors that it
 * understands; those that are left are plain numbers, or no weights at all. */
#ifndef WEIGHTS_IMPORT_CATALOG_H
#define WEIGHTS_IMPORT_CATALOG_H

#include "weights/import/layer.h"

typedef struct {
    const tensor_file *file;
    bool *is_claimed; /* for each of its tensors */
    size_t count;
    layer *layers;
} catalog;

/* Adds a copy of `found` under `name`, and claims its pieces. A stack adds a layer for each slice,
 * as NAME.0, NAME.1 and so on. With a `refusal`, which is copied, only pieces[0] need be set. */
status catalog_add(catalog *all, const char *name, const layer *found);

/* For a tensor that belongs to a layer, though its values do not depend on it. NULL is ignored. */
void catalog_claim(catalog *all, const stored_tensor *tensor);
bool catalog_has_claimed(const catalog *all, const stored_tensor *tensor);

void catalog_free(catalog *all);

/* The importers. They look at names, shapes and configs, and never through the weights. What spoils
 * one layer is that layer's refusal; they fail only on what spoils the whole file. */
status find_ggml_layers(catalog *all);
status find_checkpoint_layers(catalog *all);

#endif
