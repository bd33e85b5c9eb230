/* Which way round a file's matrices are stored. */
#ifndef WEIGHTS_IMPORT_ORIENTATION_H
#define WEIGHTS_IMPORT_ORIENTATION_H

#include "weights/import/catalog.h"

/* What a file says of how its tensors are laid out. */
typedef struct {
    bool has_float_weights;
    bool may_have_flax_kernels; /* GGUF is always N x K, and a lone tensor has no name of its own */
    bool has_conv1d; /* GPT-2's layers, which are stored the other way round from the others */
    bool has_transposed_experts; /* stacks of E x K x N */
} layout_conventions_t;

layout_conventions_t detect_conventions(const catalog_t *catalog);

/* Whether it holds a matrix for each expert. */
bool is_expert_stack(const stored_tensor_t *tensor);

/* Whether it has the name that Flax and Keras give to weights. */
bool is_flax_kernel(const layout_conventions_t *conventions, const stored_tensor_t *tensor);

/* Whether its matrices are K x N. */
bool is_stored_transposed(const layout_conventions_t *conventions, const stored_tensor_t *tensor);

#endif
