/* Moves numbers between an encoded tensor and a layout. A packer walks its layout once for both
 * directions, so they cannot drift apart: packing writes only the layout, and unpacking only the
 * tensor's arrays. */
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

/* The gathered columns and the column scales, of which a part may have either. With no place for
 * the scales, they follow the columns. */
void transfer_columns(bool packing, const part_t *subject, uint8_t *columns,
                      uint8_t *column_scales);

/* The f16 outer scale of SUPER_BLOCK_K columns of a row, and their outer offset if they have one.
 */
void transfer_outer_scaling(bool packing, const part_t *subject, size_t row, size_t outer_group,
                            uint8_t *scale, uint8_t *offset);

/* The scale of one group of a row, and its offset if it has one. Outer scales must move first. */
void transfer_scaling(bool packing, const part_t *subject, size_t row, size_t group, uint8_t *scale,
                      uint8_t *offset);

/* Where the scales and offsets of 16 rows begin, in a layout that has them as [group][row]. */
typedef struct {
    uint8_t *scales, *offsets;
    uint8_t *outer_scales, *outer_offsets;
    size_t outer_pitch; /* in bytes, from one outer group to the next */
} scaling_sections_t;

/* Every scale and offset of one of those rows, at both levels. */
void transfer_channel_scaling(bool packing, const part_t *subject, size_t row,
                              scaling_sections_t at);

/* Moves up to 32 codes of one row. Their bits are split into planes 8, 4, 2 and 1 wide, low bits
 * first. Quad q, which is four successive codes, has a plane w wide in the row's word of line
 * q w / 8, at bit q w % 8 of each byte. Lines are 64 bytes apart, and a word's bytes `pitch`. */
void transfer_planes(bool packing, unsigned bits, uint8_t *codes, size_t count, uint8_t *word,
                     size_t pitch);

#endif
