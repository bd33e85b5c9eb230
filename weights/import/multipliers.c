/* Finds the tensors that multiply a whole layer: GGUF's P.scale, and ComfyUI's scales beside
 * floats. */
#include "weights/import/comfy.h"
#include "weights/import/module.h"

static const stored_tensor_t *find_multiplier(const catalog_t *catalog, const layer_t *layer) {
    const tensor_file_t *file = catalog->file;
    const char *name = layer->tensors[0]->name;
    if (layer->quant_method != QUANT_METHOD_NONE && layer->quant_method != QUANT_METHOD_GGML)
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

/* One of another shape is left for validate_layers() to refuse. */
status_t apply_multipliers(catalog_t *catalog) {
    for (layer_t *layer = catalog->layers; layer < catalog->layers + catalog->count; layer++) {
        const stored_tensor_t *scale = find_multiplier(catalog, layer);
        const size_t count = scale ? tensor_element_count(scale) : 0;
        if (!count || (count != 1 && count != layer->slices) || !dtype_is_float(scale->type))
            continue;
        catalog_claim(catalog, scale);
        layer->multiplier = tensor_float_at(scale, layer->slice % count);
        layer->has_multiplier = layer->multiplier != 1;
    }
    return OK;
}
