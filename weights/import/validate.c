/* A layer is taken only if all that its checkpoint says of it is accounted for. */
#include "weights/import/validate.h"

#include "weights/import/comfy.h"

static bool is_of_family(const layer_t *self, size_t family) {
    return family == QUANT_METHOD_COUNT ? layer_is_float(self)
                                        : self->quant_method == family && !layer_is_float(self);
}

/* Keys are the same for every layer of a family. QUANT_METHOD_COUNT stands for floats. */
static status_t audit_keys(catalog_t *all, size_t family) {
    bool is_checked = false;
    for (layer_t *self = all->layers; self < all->layers + all->count; self++) {
        if (self->refusal || !is_of_family(self, family))
            continue;
        if (!is_checked) {
            const status_t verdict = family == QUANT_METHOD_COUNT
                                         ? require_known_keys_for_floats(all)
                                         : require_known_keys(all, (quant_method_t)family);
            if (verdict != BAD_INPUT)
                return verdict;
            is_checked = true;
        }
        TRY(layer_refuse_if(self, BAD_INPUT));
    }
    return OK;
}

/* The slices of a stack are adjacent, and share their module. */
static status_t audit_tensors(catalog_t *all) {
    SCOPED(module_index_free) module_index_t index = {0};
    TRY(module_index_create(all, &index));
    status_t verdict = OK;
    for (layer_t *self = all->layers; self < all->layers + all->count; self++) {
        if (self->slice == 0)
            verdict = self->refusal ? OK : require_known_tensors(&index, self);
        TRY(layer_refuse_if(self, verdict));
    }
    return OK;
}

status_t audit_layers(catalog_t *all) {
    if (!all->file->has_names)
        return OK;
    TRY(audit_comfy_layers(all));
    TRY(refuse_rotated_layers(all));
    TRY(audit_tensors(all));
    for (size_t family = 0; family <= QUANT_METHOD_COUNT; family++)
        TRY(audit_keys(all, family));
    return OK;
}
