/* Keeps the list of layers. */
#include "weights/import/catalog.h"

#include <fnmatch.h>
#include <stdio.h>
#include <string.h>

void catalog_claim(catalog_t *all, const stored_tensor_t *tensor) {
    if (tensor)
        all->is_claimed[tensor - all->file->tensors] = true;
}

bool catalog_has_claimed(const catalog_t *all, const stored_tensor_t *tensor) {
    return all->is_claimed[tensor - all->file->tensors];
}

static status_t add_slice(catalog_t *all, const char *name, const layer_t *found, size_t slice) {
    TRY(GROW(all->layers, all->count));
    layer_t *added = &all->layers[all->count++];
    *added = *found;
    added->slice = slice;
    added->refusal = found->refusal ? strdup(found->refusal) : NULL;
    if (asprintf(&added->name, found->slices ? "%s.%zu" : "%s", name, slice) < 0)
        added->name = NULL;
    return added->name && !added->refusal == !found->refusal ? OK
                                                             : FAIL(SYSTEM_ERROR, "out of memory");
}

status_t catalog_add_plain(catalog_t *all, const char *name, const layer_t *found) {
    if (max_size(found->slices, 1) > MAX_TENSORS - all->count)
        return FAIL(BAD_INPUT,
                    "%s takes it past the limit of %d layers; save the model in several files",
                    name, MAX_TENSORS);
    for (size_t slice = 0; slice < max_size(found->slices, 1); slice++)
        TRY(add_slice(all, name, found, slice));
    return OK;
}

status_t catalog_add(catalog_t *all, const char *name, const layer_t *found) {
    for (size_t i = 0; i < MAX_LAYER_TENSORS; i++)
        catalog_claim(all, found->tensors[i]);
    return catalog_add_plain(all, name, found);
}

status_t layer_refuse_if(layer_t *target, status_t verdict) {
    if (verdict != BAD_INPUT)
        return verdict;
    free(target->refusal);
    target->refusal = strdup(failure_message());
    return target->refusal ? OK : FAIL(SYSTEM_ERROR, "out of memory");
}

bool glob_matches(const char *glob, const char *name) {
    return strcmp(glob, name) == 0 || fnmatch(glob, name, 0) == 0;
}

bool is_disregarded(const catalog_t *all, const char *name) {
    const text_list_t *globs = &all->options->disregarded;
    for (size_t i = 0; i < globs->count; i++)
        if (glob_matches(globs->items[i], name))
            return true;
    return false;
}

void catalog_free(catalog_t *all) {
    for (size_t i = 0; i < all->count; i++) {
        free(all->layers[i].name);
        free(all->layers[i].refusal);
    }
    free(all->layers);
    free(all->is_claimed);
    *all = (catalog_t){0};
}
