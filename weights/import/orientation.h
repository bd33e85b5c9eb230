/* Which way round a file's matrices are stored. */
#ifndef WEIGHTS_IMPORT_ORIENTATION_H
#define WEIGHTS_IMPORT_ORIENTATION_H

#include "weights/import/catalog.h"

/* What a file says of how its tensors are laid out. */
typedef struct {
    bool has_float_weights;
    bool may_have_kernels; /* GGUF is always N x K, and a lone tensor has no name of its own */
    bool has_conv1d; /* GPT-2's layers, which are stored the other way round from the others */
    bool has_turned_experts; /* stacks of E x K x N */
} conventions_t;

conventions_t conventions_of(const catalog_t *all);

/* Whether it holds a matrix for each expert. */
bool is_stack(const stored_tensor_t *tensor);

/* Whether it has the name that Flax and Keras give to weights. */
bool is_flax_kernel(const conventions_t *known, const stored_tensor_t *tensor);

/* Whether its matrices are K x N. */
bool is_stored_transposed(const conventions_t *known, const stored_tensor_t *tensor);

#endif
