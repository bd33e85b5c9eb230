/* The Vulkan weight layout, shared by every device, batch size and kernel.
 *
 * A header holds what all output channels (rows of W) share: the lookup table as f32, the gather
 * indices and the column scales. Strips of 16 channels follow. A strip holds everything else that
 * its channels need, so a tensor too large for one descriptor can be cut between any two:
 *
 *     strip    | code block | code block | ... | scales | offsets | super-blocks | tables |
 *
 * A code block is 32 stored codes of each channel, in 64-byte lines that give each channel one
 * 32-bit word. So a 16-byte load brings the same codes of four channels, a channel vector, and
 * kernels dequantize those side by side.
 *
 *              |       vector 0        | vector 1          vector 3 |
 *     line     | n=0 | n=1 | n=2 | n=3 | n=4 | ...       ... | n=15 |
 *
 * Codes of up to 8 bits lie in bit planes, as transfer.h describes. f16, bf16 and f32 simply
 * fill successive words. With 2:4 a block covers 64 along K, and ends with a 2-bit plane of
 * positions. Scales and offsets are [group][channel], and per-channel tables are [entry][channel]
 * of f32. Two-level scales have 16 f16 scales for each super-block, then 16 offsets if any.
 *
 * Padding is all zero bits, which dequantize to finite values. */
#ifndef WEIGHTS_LAYOUT_STRIPS_H
#define WEIGHTS_LAYOUT_STRIPS_H

#include "weights/formats/format.h"

enum { STRIP_N = 16, VEC_N = 4, CODES_PER_BLOCK = 32 };

typedef struct {
    size_t strips, code_blocks;
    size_t code_block_k, code_block_bytes;
    size_t scales_at, offsets_at, super_scales_at, tables_at; /* in bytes, within a strip */
    size_t strip_bytes, header_bytes;
    size_t size;
} strip_layout_t;

/* Parts follow one another, each of `size` bytes. */
strip_layout_t strip_layout_of(const part_shape_t *shape);

#endif
