/* The buffer type in which llama.cpp puts the weights that the plug-in takes. */
#ifndef INTEGRATIONS_GGML_BUFFER_H
#define INTEGRATIONS_GGML_BUFFER_H

#include "integrations/ggml/weight.h"

/* plugin.c sets its device, and hooks.cc its context. */
extern struct ggml_backend_buffer_type buffer_type;

/* The tensor that has the memory: a view's source, or else itself. */
static inline const struct ggml_tensor *root_of(const struct ggml_tensor *tensor) {
    return tensor->view_src ? tensor->view_src : tensor;
}

static inline bool is_in_our_buffer(const struct ggml_tensor *tensor) {
    return tensor && tensor->buffer && tensor->buffer->buft == &buffer_type;
}

/* The weight that a tensor is, or is a view of; otherwise NULL. */
static inline weight_t *weight_of(const struct ggml_tensor *tensor) {
    return tensor && is_in_our_buffer(root_of(tensor)) ? root_of(tensor)->extra : NULL;
}

#endif
