/* Moves numbers between an encoded tensor and a layout. A packer walks its layout once for both
 * directions, so they cannot drift apart: packing writes only the layout, and unpacking only the
 * tensor's arrays. */
#ifndef WEIGHTS_PACK_TRANSFER_H
#define WEIGHTS_PACK_TRANSFER_H

#include "weights/formats/encoded.h"

void transfer_bytes(bool packing, void *plain, uint8_t *packed, size_t size);

/* The f16 outer scale of OUTER_COLS columns of a row, and their outer offset if they have one. */
void transfer_outer_scaling(bool packing, const part *subject, size_t row, size_t outer_group,
                            uint8_t *scale, uint8_t *offset);

/* The scale of one group of a row, and its offset if it has one. Outer scales must move first. */
void transfer_scaling(bool packing, const part *subject, size_t row, size_t group, uint8_t *scale,
                      uint8_t *offset);

/* Moves up to 32 codes of one row. Their bits are split into planes 8, 4, 2 and 1 wide, low bits
 * first. Quad q, which is four successive codes, has a plane w wide in the row's word of line
 * q w / 8, at bit q w % 8 of each byte. Lines are 64 bytes apart, and a word's bytes `pitch`. */
void transfer_planes(bool packing, unsigned bits, uint8_t *codes, size_t count, uint8_t *word,
                     size_t pitch);

#endif
