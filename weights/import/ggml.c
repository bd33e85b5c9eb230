/* Finds the layers that are stored in ggml's block types. */
#include <stdio.h>

#include "weights/import/catalog.h"
#include "weights/import/ggml_blocks.h"

/* Whether the tensor is a matrix or a stack of them, once sides of 1 at either end are dropped. */
static bool take_shape(const stored_tensor *tensor, layer *out) {
    const size_t *first = tensor->shape, *end = first + tensor->rank;
    while (end - first > 2 && end[-1] == 1)
        end--;
    while (end - first > 2 && *first == 1)
        first++;
    if (end - first != 2 && end - first != 3)
        return false;
    out->rows = end[-2];
    out->cols = end[-1];
    out->slices = end - first == 3 ? *first : 0;
    return *first && out->rows && out->cols;
}

static status add_blocks(catalog *all, const stored_tensor *tensor) {
    layer found = {.import = ggml_import_blocks, .pieces = {tensor}};
    if (!take_shape(tensor, &found))
        return OK;
    snprintf(found.origin, sizeof found.origin, "%s", tensor->type_name);
    if (ggml_require_importable(tensor, found.cols) != OK) {
        found.refusal = (char *)failure_message();
        found.slices = 0; /* the file's size may not have bounded them */
    }
    return catalog_add(all, tensor->name, &found);
}

status find_ggml_layers(catalog *all) {
    const tensor_file *file = all->file;
    for (const stored_tensor *each = file->tensors; each < file->tensors + file->count; each++)
        if (each->blocks)
            TRY(add_blocks(all, each));
    return OK;
}
