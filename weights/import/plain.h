/* Layers of plain numbers: matrices, 1 x 1 convolutions and stacks of experts. */
#ifndef WEIGHTS_IMPORT_PLAIN_H
#define WEIGHTS_IMPORT_PLAIN_H

#include "weights/import/orientation.h"

/* Whether its name is one under which quantizers keep something about activations, about weights
 * that they left as floats, or about weights that are in another shard. */
bool is_auxiliary_tensor(const stored_tensor_t *tensor);

/* Fails, saying why, if the tensor is no weights. One that the user named gets the benefit of every
 * doubt. */
status_t plain_layer(const layout_conventions_t *conventions, const stored_tensor_t *tensor,
                     bool is_named, layer_t *out);

/* Lists what plain_layer() described, joined with its magnitudes if it is weight-normalized. */
status_t add_plain_layer(catalog_t *catalog, layer_t *layer);

#endif
