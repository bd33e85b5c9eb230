/* Layers of plain numbers: matrices, 1 x 1 convolutions and stacks of experts. */
#ifndef WEIGHTS_IMPORT_PLAIN_H
#define WEIGHTS_IMPORT_PLAIN_H

#include "weights/import/catalog.h"

/* What a file says of how its tensors are laid out. */
typedef struct {
    bool has_float_weights;
    bool has_conv1d;         /* GPT-2's layers, which are stored K x N */
    bool has_turned_experts; /* stacks of E x K x N */
} conventions;

conventions conventions_of(const catalog *all);

/* An ending that starts with a letter must also start one of the name's dotted components. */
bool name_ends_with(const char *name, const char *ending);

/* Whether its name is one under which quantizers keep something about activations, about weights
 * that they left as floats, or about weights that are in another shard. */
bool is_side_tensor(const stored_tensor *tensor);

/* Fails, saying why, if the tensor is no weights. One that the user named gets the benefit of every
 * doubt. */
status plain_layer(const conventions *known, const stored_tensor *tensor, bool is_named,
                   layer *out);

#endif
