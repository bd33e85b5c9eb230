/* A layer is taken only if all that its checkpoint says of it is accounted for. */
#include "weights/import/validate.h"

#include "weights/import/comfy.h"

static bool has_quant_method(const layer_t *layer, size_t quant_method) {
    return quant_method == QUANT_METHOD_COUNT
               ? layer_is_float(layer)
               : layer->quant_method == quant_method && !layer_is_float(layer);
}

/* Keys are the same for every layer of a method. QUANT_METHOD_COUNT stands for floats. */
static status_t validate_keys(catalog_t *catalog, size_t quant_method) {
    bool is_checked = false;
    for (layer_t *layer = catalog->layers; layer < catalog->layers + catalog->count; layer++) {
        if (layer->refusal || !has_quant_method(layer, quant_method))
            continue;
        if (!is_checked) {
            const status_t status = quant_method == QUANT_METHOD_COUNT
                                        ? require_known_keys_for_floats(catalog)
                                        : require_known_keys(catalog, (quant_method_t)quant_method);
            if (status != BAD_INPUT)
                return status;
            is_checked = true;
        }
        TRY(layer_refuse_if(layer, BAD_INPUT));
    }
    return OK;
}

/* The slices of a stack are adjacent, and share their module. */
static status_t validate_tensors(catalog_t *catalog) {
    SCOPED(module_index_free) module_index_t index = {0};
    TRY(module_index_create(catalog, &index));
    status_t status = OK;
    for (layer_t *layer = catalog->layers; layer < catalog->layers + catalog->count; layer++) {
        if (layer->slice == 0)
            status = layer->refusal ? OK : require_known_tensors(&index, layer);
        TRY(layer_refuse_if(layer, status));
    }
    return OK;
}

status_t validate_layers(catalog_t *catalog) {
    if (!catalog->file->has_names)
        return OK;
    TRY(validate_comfy_layers(catalog));
    TRY(refuse_rotated_layers(catalog));
    TRY(validate_tensors(catalog));
    for (size_t quant_method = 0; quant_method <= QUANT_METHOD_COUNT; quant_method++)
        TRY(validate_keys(catalog, quant_method));
    return OK;
}
