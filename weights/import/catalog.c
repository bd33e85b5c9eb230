/* Keeps the list of layers. */
#include "weights/import/catalog.h"

#include <fnmatch.h>
#include <stdio.h>
#include <string.h>

void catalog_claim(catalog_t *catalog, const stored_tensor_t *tensor) {
    if (tensor)
        catalog->is_claimed[tensor - catalog->file->tensors] = true;
}

bool catalog_has_claimed(const catalog_t *catalog, const stored_tensor_t *tensor) {
    return catalog->is_claimed[tensor - catalog->file->tensors];
}

static status_t add_slice(catalog_t *catalog, const char *name, const layer_t *layer,
                          size_t slice) {
    TRY(GROW(catalog->layers, catalog->count));
    layer_t *added = &catalog->layers[catalog->count++];
    *added = *layer;
    added->slice = slice;
    added->refusal = layer->refusal ? strdup(layer->refusal) : NULL;
    if (asprintf(&added->name, layer->slices ? "%s.%zu" : "%s", name, slice) < 0)
        added->name = NULL;
    return added->name && !added->refusal == !layer->refusal ? OK
                                                             : FAIL(SYSTEM_ERROR, "out of memory");
}

status_t catalog_add_plain(catalog_t *catalog, const char *name, const layer_t *layer) {
    if (max_size(layer->slices, 1) > MAX_TENSORS - catalog->count)
        return FAIL(BAD_INPUT,
                    "%s takes it past the limit of %d layers; save the model in several files",
                    name, MAX_TENSORS);
    for (size_t slice = 0; slice < max_size(layer->slices, 1); slice++)
        TRY(add_slice(catalog, name, layer, slice));
    return OK;
}

status_t catalog_add(catalog_t *catalog, const char *name, const layer_t *layer) {
    for (size_t i = 0; i < MAX_LAYER_TENSORS; i++)
        catalog_claim(catalog, layer->tensors[i]);
    return catalog_add_plain(catalog, name, layer);
}

status_t layer_refuse_if(layer_t *layer, status_t status) {
    if (status != BAD_INPUT)
        return status;
    free(layer->refusal);
    layer->refusal = strdup(failure_message());
    return layer->refusal ? OK : FAIL(SYSTEM_ERROR, "out of memory");
}

bool glob_matches(const char *glob, const char *name) {
    return strcmp(glob, name) == 0 || fnmatch(glob, name, 0) == 0;
}

bool is_disregarded(const catalog_t *catalog, const char *name) {
    const text_list_t *globs = &catalog->options->disregarded;
    for (size_t i = 0; i < globs->count; i++)
        if (glob_matches(globs->items[i], name))
            return true;
    return false;
}

void catalog_free(catalog_t *catalog) {
    for (size_t i = 0; i < catalog->count; i++) {
        free(catalog->layers[i].name);
        free(catalog->layers[i].refusal);
    }
    free(catalog->layers);
    free(catalog->is_claimed);
    *catalog = (catalog_t){0};
}
