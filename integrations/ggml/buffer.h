/* The buffer type in which llama.cpp puts the weights that the plug-in takes. */
#ifndef INTEGRATIONS_GGML_BUFFER_H
#define INTEGRATIONS_GGML_BUFFER_H

#include "integrations/ggml/weight.h"

/* plugin.c sets its device, and hooks.cc its context. */
extern struct ggml_backend_buffer_type buffer_type;

static inline bool is_in_our_buffer(const struct ggml_tensor *tensor) {
    return tensor && tensor->buffer && tensor->buffer->buft == &buffer_type;
}

/* The weight that a tensor is, or is a view of; otherwise NULL. Most tensors show that they are
 * none in their first cache line. Only a view that no allocator has seen lacks its source's buffer.
 */
static inline weight_t *weight_of(const struct ggml_tensor *tensor) {
    if (!tensor || (tensor->buffer && !is_in_our_buffer(tensor)))
        return NULL;
    const struct ggml_tensor *root = tensor->view_src ? tensor->view_src : tensor;
    return is_in_our_buffer(root) ? root->extra : NULL;
}

#endif
