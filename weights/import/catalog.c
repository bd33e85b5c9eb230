/* Keeps the list of layers. */
#include "weights/import/catalog.h"

#include <stdio.h>
#include <string.h>

/* A few bytes of a stack make a layer, so the file's size is a poor bound on their memory. */
enum { MOST_LAYERS = 1 << 20 };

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
    if (max_size(found->slices, 1) > MOST_LAYERS - all->count)
        return FAIL(BAD_INPUT, "%s takes it past %d layers; save the model in several files", name,
                    MOST_LAYERS);
    for (size_t i = 0; i < MOST_PIECES; i++)
        catalog_claim(all, found->pieces[i]);
    for (size_t slice = 0; slice < max_size(found->slices, 1); slice++)
        TRY(add_slice(all, name, found, slice));
    return OK;
}

void catalog_free(catalog *all) {
    for (layer *each = all->layers; each < all->layers + all->count; each++) {
        free(each->name);
        free(each->refusal);
    }
    free(all->layers);
    free(all->is_claimed);
    *all = (catalog){0};
}
