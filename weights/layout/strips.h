/* The Vulkan layout, shared by every device, batch size and kind of kernel.
 *
 * A header holds what all rows share: the table as f32, the gathered columns, the column scales.
 * Then come strips of 16 rows. A strip holds everything else that its rows need, so a tensor that
 * is too large for one descriptor can be cut between any two:
 *
 *     strip    | block | block | ... | scales | offsets | outer level | row tables |
 *
 * A block is 32 stored codes of each row, in 64-byte lines that give each row one 32-bit word. So a
 * 16-byte load brings the same codes of four rows, a band, and kernels decode those side by side.
 *
 *                 band 0                          band 1              band 3
 *     line     | row 0 | row 1 | row 2 | row 3 | row 4 | ...       ... | row 15 |
 *
 * Codes of up to 8 bits lie in planes, as transfer_planes() describes, and dense values run on
 * from word to word. A 2:4 block covers 64 columns, and ends with a 2-bit plane of positions.
 * Scales and offsets are [group][16 rows], and row tables [entry][16 rows] of f32. The outer level
 * of two-level scales has 16 f16 scales for each SUPER_BLOCK_K columns, then 16 offsets if any.
 *
 * Padding is all zero bits, which decode to finite values. */
#ifndef WEIGHTS_LAYOUT_STRIPS_H
#define WEIGHTS_LAYOUT_STRIPS_H

#include "weights/formats/format.h"

enum { STRIP_N = 16, VEC_N = 4, CODES_PER_BLOCK = 32 };

typedef struct {
    size_t strips, code_blocks;
    size_t code_block_k, code_block_bytes;
    size_t scales_at, offsets_at, outer_scales_at,
        tables_at; /* in bytes from the start of a strip */
    size_t strip_bytes, header_bytes;
    size_t size;
} strip_layout_t;

/* Parts follow one another, each of `size` bytes. */
strip_layout_t strip_layout_of(const part_shape_t *shape);

#endif
