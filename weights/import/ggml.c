/* Finds the layers that are stored in ggml's block types, and those of LoRA adapters in GGUF. */
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "weights/files/gguf.h"
#include "weights/import/catalog.h"
#include "weights/import/ggml_blocks.h"
#include "weights/import/update.h"

/* The tensor as a matrix or a stack, once sides of 1 at either end are dropped; or else no rows. */
static layer layer_of(const stored_tensor *tensor) {
    const size_t *first = tensor->shape, *end = first + tensor->rank;
    while (end - first > 2 && end[-1] == 1)
        end--;
    while (end - first > 2 && *first == 1)
        first++;
    layer found = {.import = ggml_import_blocks, .pieces = {tensor}};
    if ((end - first == 2 || end - first == 3) && *first && end[-1]) {
        found.rows = end[-2];
        found.cols = end[-1];
        found.slices = end - first == 3 ? *first : 0;
    }
    snprintf(found.origin, sizeof found.origin, "%s", tensor->type_name);
    return found;
}

static status add_or_refuse(catalog *all, const char *name, layer *found, status verdict) {
    if (verdict != OK) {
        found->refusal = (char *)failure_message();
        found->slices = 0; /* the file's size may not have bounded them */
    }
    return catalog_add(all, name, found);
}

/* As in llama.cpp, an alpha of 0 means no scaling. */
static status add_adapter(catalog *all, const stored_tensor *a, double alpha) {
    const char *ending = strrchr(a->name, '.');
    if (!ending || strcmp(ending, ".lora_a") != 0)
        return OK;
    SCOPED(buffer_free) buffer name = {0};
    buffer_printf(&name, "%.*s.lora_b", (int)(ending - a->name), a->name);
    TRY(buffer_status(&name));
    const stored_tensor *b = tensor_file_find(all->file, name.data);
    if (!b)
        return OK;
    name.data[ending - a->name] = '\0';
    const bool is_embedding = strstr(name.data, "token_embd.weight");
    layer found = {.pieces = {a, b},
                   .settings.variant = is_embedding ? A_TIMES_TURNED_B : B_TIMES_A,
                   .slices = a->rank == 3 ? a->shape[0] : 0};
    const status verdict = describe_update(&found);
    if (verdict == OK)
        found.settings.factor = alpha != 0 ? alpha / (double)update_rank(&found) : 1;
    return add_or_refuse(all, name.data, &found, verdict);
}

status find_ggml_layers(catalog *all) {
    const stored_tensor *first = all->file->tensors, *end = first + all->file->count;
    const double alpha = json_number_of(all->file->adapter_config, GGUF_LORA_ALPHA);
    for (const stored_tensor *each = first; !isnan(alpha) && each < end; each++)
        TRY(add_adapter(all, each, alpha));
    for (const stored_tensor *each = first; each < end; each++) {
        layer found = layer_of(each);
        if (each->blocks && found.rows && !catalog_has_claimed(all, each))
            TRY(add_or_refuse(all, each->name, &found, ggml_require_importable(each, found.cols)));
    }
    return OK;
}
