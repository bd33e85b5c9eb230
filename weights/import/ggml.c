/* Finds the layers that are stored in ggml's block types, and those of LoRA adapters in GGUF. */
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "weights/import/catalog.h"
#include "weights/import/ggml_blocks.h"
#include "weights/import/lora_delta.h"
#include "weights/import/tensor_names.h"

/* The tensor as a matrix or a stack, once sides of 1 at either end are dropped; or else no rows. */
static layer_t layer_of(const stored_tensor_t *tensor) {
    const size_t *first = tensor->shape, *end = first + tensor->rank;
    while (end - first > 2 && end[-1] == 1)
        end--;
    while (end - first > 2 && *first == 1)
        first++;
    layer_t found = {
        .import = ggml_import_blocks, .tensors = {tensor}, .quant_method = QUANT_METHOD_GGML};
    if ((end - first == 2 || end - first == 3) && *first && end[-1]) {
        found.rows = end[-2];
        found.cols = end[-1];
        found.slices = end - first == 3 ? *first : 0;
    }
    snprintf(found.origin, sizeof found.origin, "%s", tensor->type_name);
    return found;
}

static status_t add_or_refuse(catalog_t *all, const char *name, layer_t *found, status_t verdict) {
    if (verdict != OK) {
        found->refusal = (char *)failure_message();
        found->slices = 0; /* the file's size may not have bounded them */
    }
    return catalog_add(all, name, found);
}

/* As in llama.cpp, an alpha of 0 means no scaling. */
static status_t describe_adapter(const catalog_t *all, layer_t *out) {
    TRY(describe_update(out));
    const double stated = json_number_of(all->file->metadata, "adapter.lora.alpha");
    const double alpha = all->options->lora_alpha != 0 ? all->options->lora_alpha : stated;
    if (isnan(alpha))
        return missing_alpha(out);
    out->params.factor = alpha != 0 ? alpha / (double)update_rank(out) : 1;
    return OK;
}

/* A model may have factors of its own beside its weights, which it applies as it sees fit. */
static status_t add_adapter(catalog_t *all, const stored_tensor_t *a) {
    const stored_tensor_t *b = find_sibling(all->file, a->name, ".lora_a", ".lora_b");
    if (!b || find_sibling(all->file, a->name, ".lora_a", ".weight"))
        return OK;
    AUTO_FREE char *name = strndup(a->name, strlen(a->name) - strlen(".lora_a"));
    if (!name)
        return FAIL(SYSTEM_ERROR, "out of memory");
    const bool is_embedding = strstr(name, "token_embd.weight");
    layer_t found = {.tensors = {a, b},
                     .quant_method = QUANT_METHOD_LORA,
                     .params.variant = is_embedding ? A_TIMES_TURNED_B : B_TIMES_A,
                     .slices = a->rank == 3 ? a->shape[0] : 0};
    return add_or_refuse(all, name, &found, describe_adapter(all, &found));
}

status_t find_ggml_layers(catalog_t *all) {
    const stored_tensor_t *first = all->file->tensors, *end = first + all->file->count;
    for (const stored_tensor_t *each = first; all->file->is_gguf && each < end; each++)
        TRY(add_adapter(all, each));
    for (const stored_tensor_t *each = first; each < end; each++) {
        layer_t found = layer_of(each);
        if (each->blocks && found.rows && !catalog_has_claimed(all, each))
            TRY(add_or_refuse(all, each->name, &found, ggml_require_importable(each, found.cols)));
    }
    return OK;
}
