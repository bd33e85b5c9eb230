/* What each target provides to lay an encoded tensor out for its kernels. */
#ifndef WEIGHTS_PACK_PACKER_H
#define WEIGHTS_PACK_PACKER_H

#include "base/buffer.h"
#include "weights/formats/activations.h"
#include "weights/formats/encoded.h"

typedef struct {
    /* Stored with packed weights. A layout that changes gets a new name and a new packer. */
    const char *layout;
    opscope_target target;
    size_t (*size)(const format *subject, size_t rows, size_t cols);
    /* `bytes` is zeroed and has size() bytes. */
    status (*pack)(const encoded *tensor, uint8_t *bytes);
    /* Fills a tensor that encoded_create() made. */
    status (*unpack)(const uint8_t *bytes, encoded *tensor);
} packer;

extern const packer panel_packer, fragment_packer, strip_packer;

/* Replaces the content of `out`. */
status pack_tensor(const packer *how, const encoded *tensor, buffer *out);

/* What kernels and packed weights must agree on to work together. */
short_name weights_signature(const packer *how, const format *subject, size_t rows, size_t cols,
                             const activations *rounding);

#endif
