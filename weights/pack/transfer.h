/* Moves numbers between an encoded tensor and a layout. A packer walks its layout once for both
 * directions, so they cannot drift apart: packing writes only the layout, and unpacking only the
 * tensor's arrays. */
#ifndef WEIGHTS_PACK_TRANSFER_H
#define WEIGHTS_PACK_TRANSFER_H

#include "weights/formats/encoded.h"

void transfer_bytes(bool packing, void *plain, uint8_t *packed, size_t size);

/* The scale of one group of a row, and its offset if it has one. */
void transfer_scaling(bool packing, const part *subject, size_t row, size_t group, uint8_t *scale,
                      uint8_t *offset);

/* Kernels index X by the gathered columns, so those from a file must be in range. */
status check_unpacked_columns(const encoded *tensor);

#endif
