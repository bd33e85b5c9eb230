/* One node of a graph, as it is traced. onnx_operators.c follows values through it, and
 * onnx_products.c finds the weights that it uses. */
#ifndef WEIGHTS_FILES_ONNX_NODE_H
#define WEIGHTS_FILES_ONNX_NODE_H

#include "weights/files/onnx_operators.h"

typedef struct {
    tensor_file_t *file;
    const Onnx__Node *message;
    const char *name; /* of its operator; after "ms." if that is ONNX Runtime's own */
    const traced_t *inputs;
    traced_t *output; /* the first */
} node_t;

/* Past the last, an absent one. */
const traced_t *node_input(const node_t *node, size_t index);
int64_t node_integer(const node_t *node, const char *attribute, int64_t fallback);

static inline const stored_tensor_t *node_tensor(const node_t *node, tensor_number_t number) {
    return &node->file->tensors[number - 1];
}

/* Whether it is a tensor just as it is stored. */
static inline bool is_as_stored(const traced_t *value) {
    return value->kind == TRACED_STORED && !value->weights.scales && !value->weights.is_transposed;
}

static inline bool is_constant(const traced_t *value) {
    return value->kind == TRACED_STORED || value->kind == TRACED_COMPUTED;
}

/* Adds a use to the file's. If `status` is a failure, its message is the use's refusal. */
status_t add_use(const node_t *node, const weight_use_t *weights, status_t status);

/* Adds the uses of a product or a lookup, and does nothing for any other operator. */
status_t find_uses(const node_t *node);

#endif
