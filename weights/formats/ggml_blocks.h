/* ggml's types, and copying between their blocks and an encoded tensor. */
#ifndef WEIGHTS_FORMATS_GGML_BLOCKS_H
#define WEIGHTS_FORMATS_GGML_BLOCKS_H

#include "weights/formats/encoded.h"

typedef struct {
    const char *name;
    size_t block_size, block_bytes; /* a block of plain floats is one weight */
    const char *storage;            /* that holds it exactly */
    bool has_big_endian_form; /* in which the f16s are swapped, as gguf-convert-endian does it */
} ggml_type_t;

/* By its name in any case. NULL unless it is a type that can be imported. */
const ggml_type_t *ggml_find_type(const char *name);

static inline size_t ggml_row_bytes(const ggml_type_t *type, size_t cols) {
    return cols / type->block_size * type->block_bytes;
}

/* encoded_create_periodic() in the type's storage, with any fixed table or scale filled in. */
status_t ggml_create_encoded(const ggml_type_t *type, size_t rows, size_t cols, size_t period,
                             encoded_t *out);

/* Fills rows `first` to `last` - 1 of the part's arrays. `blocks` begins with the first of those.
 */
void ggml_unpack_rows(const ggml_type_t *type, bool big_endian, const uint8_t *blocks, size_t first,
                      size_t last, const part_t *part);

/* True if the blocks' scales alone show that all their `count` weights are finite. False says
 * nothing. */
bool ggml_is_surely_finite(const ggml_type_t *type, bool big_endian, const uint8_t *blocks,
                           size_t count);

/* The reverse of unpacking, for the first `rows`. UNAVAILABLE says what the blocks have no place
 * for. */
status_t ggml_pack_rows(const ggml_type_t *type, const part_t *part, size_t rows, uint8_t *blocks);

#endif
