/* What each target provides to lay an encoded tensor out for its kernels. */
#ifndef WEIGHTS_LAYOUT_PACKER_H
#define WEIGHTS_LAYOUT_PACKER_H

#include "base/buffer.h"
#include "weights/formats/activations.h"
#include "weights/formats/encoded.h"

typedef struct {
    /* Stored with packed weights. A layout that changes gets a new name and a new packer. */
    const char *layout;
    opscope_target target;
    /* Parts follow one another. One walk over a part serves both directions; see transfer.h. */
    size_t (*part_size)(const part_shape *shape);
    status (*move_part)(bool packing, const part *subject, uint8_t *bytes);
} packer;

extern const packer panel_packer, fragment_packer, strip_packer;

size_t packed_size(const packer *how, const format *subject, size_t rows, size_t cols);

/* `bytes` are packed_size() zeros. */
status pack_into(const packer *how, const encoded *tensor, uint8_t *bytes);
/* Replaces the content of `out`. */
status pack_tensor(const packer *how, const encoded *tensor, buffer *out);

/* Fills a tensor that encoded_create() made. */
status unpack_tensor(const packer *how, const uint8_t *bytes, encoded *tensor);

/* What kernels and packed weights must agree on to work together. */
short_name weights_signature(const packer *how, const format *subject, size_t rows, size_t cols,
                             const activations *rounding);

typedef struct {
    const packer *how;
    format format;
    size_t rows, cols;
    activations activations;
} signature_parts;

/* Takes weights_signature() apart. */
status signature_parse(const char *signature, signature_parts *out);

status packer_find(const char *layout, const packer **how);

#endif
