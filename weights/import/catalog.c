/* Keeps the list of layers. */
#include "weights/import/catalog.h"

#include <stdio.h>
#include <string.h>

void catalog_claim(catalog *all, const stored_tensor *tensor) {
    if (tensor)
        all->is_claimed[tensor - all->file->tensors] = true;
}

bool catalog_has_claimed(const catalog *all, const stored_tensor *tensor) {
    return all->is_claimed[tensor - all->file->tensors];
}

static status add_slice(catalog *all, const char *name, const layer *found, size_t slice) {
    TRY(GROW(all->layers, all->count));
    layer *added = &all->layers[all->count++];
    *added = *found;
    added->slice = slice;
    added->refusal = found->refusal ? strdup(found->refusal) : NULL;
    if (asprintf(&added->name, found->slices ? "%s.%zu" : "%s", name, slice) < 0)
        added->name = NULL;
    return added->name && !added->refusal == !found->refusal ? OK
                                                             : FAIL(SYSTEM_ERROR, "out of memory");
}

status catalog_add(catalog *all, const char *name, const layer *found) {
    if (max_size(found->slices, 1) > MOST_TENSORS - all->count)
        return FAIL(BAD_INPUT,
                    "%s takes it past the limit of %d layers; save the model in several files",
                    name, MOST_TENSORS);
    for (size_t i = 0; i < MOST_PIECES; i++)
        catalog_claim(all, found->pieces[i]);
    for (size_t slice = 0; slice < max_size(found->slices, 1); slice++)
        TRY(add_slice(all, name, found, slice));
    return OK;
}

void catalog_free(catalog *all) {
    for (size_t i = 0; i < all->count; i++) {
        free(all->layers[i].name);
        free(all->layers[i].refusal);
    }
    free(all->layers);
    free(all->is_claimed);
    *all = (catalog){0};
}
