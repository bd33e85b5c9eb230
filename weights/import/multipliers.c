/* Finds the tensors that multiply a whole layer: GGUF's P.scale, and ComfyUI's scales beside
 * floats. */
#include "weights/import/comfy.h"
#include "weights/import/module.h"

static const stored_tensor_t *find_multiplier(const catalog_t *all, const layer_t *self) {
    const tensor_file_t *file = all->file;
    const char *name = self->tensors[0]->name;
    if (self->quant_method != QUANT_METHOD_NONE && self->quant_method != QUANT_METHOD_GGML)
        return NULL;
    /* Gemma 4's router has one for each input, which is the weight of the norm before it. */
    if (file->is_gguf)
        return name_ends_with(name, "ffn_gate_inp.weight")
                   ? NULL
                   : find_sibling(file, name, "weight", "scale");
    if (find_sibling(file, name, "weight", COMFY_TENSOR))
        return find_sibling(file, name, "weight", "weight_scale");
    return find_sibling(file, name, "weight", "scale_weight");
}

/* One of another shape is left for the audit to refuse. */
status_t apply_multipliers(catalog_t *all) {
    for (layer_t *self = all->layers; self < all->layers + all->count; self++) {
        const stored_tensor_t *scale = find_multiplier(all, self);
        const size_t count = scale ? tensor_element_count(scale) : 0;
        if (!count || (count != 1 && count != self->slices) || !dtype_is_float(scale->type))
            continue;
        catalog_claim(all, scale);
        self->multiplier = piece_number(scale, self->slice % count);
        self->has_multiplier = self->multiplier != 1;
    }
    return OK;
}
