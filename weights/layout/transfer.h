/* Copies between a quantized tensor and a packed layout. A packer has one walk over its layout for
 * both directions, so they cannot drift apart: packing writes only the layout, and unpacking only
 * the tensor's arrays. */
#ifndef WEIGHTS_LAYOUT_TRANSFER_H
#define WEIGHTS_LAYOUT_TRANSFER_H

#include "weights/formats/encoded.h"

/* Adds a section to a layout of `*size` bytes, and returns where it begins. */
static inline size_t reserve_section(size_t *size, size_t bytes, size_t alignment) {
    const size_t start = *size;
    *size += round_up(bytes, alignment);
    return start;
}

void transfer_bytes(bool packing, void *plain, uint8_t *packed, size_t size);

/* The gather indices and the column scales, of which a part may have either. If `column_scales` is
 * NULL, they follow the indices. */
void transfer_columns(bool packing, const part_t *part, uint8_t *gather_indices,
                      uint8_t *column_scales);

/* The f16 scale of one super-block of a channel, and its offset if it has one. */
void transfer_super_block_scaling(bool packing, const part_t *part, size_t channel,
                                  size_t super_block, uint8_t *scale, uint8_t *offset);

/* The scale of one group of a channel, and its offset if it has one. Its super-block's go first. */
void transfer_scaling(bool packing, const part_t *part, size_t channel, size_t group,
                      uint8_t *scale, uint8_t *offset);

/* Where the scales and offsets of 16 channels begin, in a layout of [group][channel]. */
typedef struct {
    uint8_t *scales, *offsets;
    uint8_t *super_scales, *super_offsets;
    size_t super_pitch; /* in bytes, from one super-block to the next */
} scaling_sections_t;

/* Every scale and offset of one of those channels, at both levels. */
void transfer_channel_scaling(bool packing, const part_t *part, size_t channel,
                              scaling_sections_t sections);

/* Copies up to 32 codes of one channel. Their bits are split into planes 8, 4, 2 and 1 wide, low
 * bits first. Quad q, which is four successive codes, has a plane w wide in the channel's word of
 * line q w / 8, at bit q w % 8 of each byte. Lines are 64 bytes apart, and a word's bytes `pitch`.
 */
void transfer_planes(bool packing, unsigned bits, uint8_t *codes, size_t count, uint8_t *word,
                     size_t pitch);

#endif
