/* The checks that audit_layers() makes. Each fails with the reason why a layer is refused. */
#ifndef WEIGHTS_IMPORT_AUDIT_H
#define WEIGHTS_IMPORT_AUDIT_H

#include "weights/import/catalog.h"

/* Whether the file's configs and header hold only keys that this family's layers can have. An
 * adapter's own config is checked as its layers are found. */
status require_known_keys(const catalog *all, layer_family family);
/* The same for floats, which any quantizer may have left as they were. */
status require_known_keys_for_floats(const catalog *all);

/* Refuses the layers whose inputs or outputs are rotated as the model runs. */
status refuse_rotated_layers(catalog *all);

/* The file's tensors in strcmp's order, which keeps those of one module together. */
typedef struct {
    const catalog *all;
    const stored_tensor **sorted;
} module_index;

status module_index_create(const catalog *all, module_index *out);
void module_index_free(module_index *index);

/* Whether every other tensor of the layer's module is used, or known to be harmless. */
status require_known_tensors(const module_index *index, const layer *self);

#endif
