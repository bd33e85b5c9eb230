/* The packer interface: each target's packed layout of a quantized tensor. */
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
    size_t (*part_size)(const part_shape_t *shape);
    status_t (*transfer_part)(bool packing, const part_t *format, uint8_t *bytes);
} packer_t;

extern const packer_t panel_packer, fragment_packer, strip_packer;

size_t packed_size(const packer_t *packer, const format_t *format, size_t n, size_t k);

/* `bytes` are packed_size() zeros. For the CPU they may hold anything. */
status_t pack_into(const packer_t *packer, const encoded_t *tensor, uint8_t *bytes);
/* Replaces the content of `out`. */
status_t pack_tensor(const packer_t *packer, const encoded_t *tensor, buffer_t *out);

/* Kernels index X by the gathered columns, so those that were unpacked must be in range. */
status_t check_gather_indices(const encoded_t *tensor);

/* Fills a tensor that encoded_create() made. */
status_t unpack_tensor(const packer_t *packer, const uint8_t *bytes, encoded_t *tensor);

/* The text that kernels and packed weights must share to work together. */
short_name_t weights_signature(const packer_t *packer, const format_t *format, size_t n, size_t k,
                               const activations_t *activations);

/* The same for an open plan, with a * for N, K and a number of outlier columns. */
short_name_t open_signature(const packer_t *packer, const format_t *format,
                            const activations_t *activations);

typedef struct {
    const packer_t *packer;
    format_t format;
    size_t n, k;
    activations_t activations;
} signature_parts_t;

/* Takes either signature apart. Open dimensions are 0. */
status_t signature_parse(const char *signature, signature_parts_t *out);

status_t packer_find(const char *layout, const packer_t **packer);

#endif
