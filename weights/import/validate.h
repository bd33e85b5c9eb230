/* The checks that validate_layers() makes. Each fails with the reason why a layer is refused. */
#ifndef WEIGHTS_IMPORT_VALIDATE_H
#define WEIGHTS_IMPORT_VALIDATE_H

#include "weights/import/catalog.h"

/* Whether the file's configs and header hold only keys that this method's layers can have. An
 * adapter's own config is checked as its layers are found. */
status_t require_known_keys(const catalog_t *catalog, quant_method_t quant_method);
/* The same for floats, which any quantizer may have left as they were. */
status_t require_known_keys_for_floats(const catalog_t *catalog);

/* Refuses the layers whose inputs or outputs are rotated as the model runs. */
status_t refuse_rotated_layers(catalog_t *catalog);

/* The file's tensors in strcmp's order, which keeps those of one module together. */
typedef struct {
    const catalog_t *catalog;
    const stored_tensor_t **sorted;
} module_index_t;

status_t module_index_create(const catalog_t *catalog, module_index_t *out);
void module_index_free(module_index_t *index);

/* Whether every other tensor of the layer's module is used, or known to be harmless. */
status_t require_known_tensors(const module_index_t *index, const layer_t *layer);

#endif
