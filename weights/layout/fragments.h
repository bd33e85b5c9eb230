/* The CUDA weight layout, shared by every architecture, batch size and kernel. It is the order in
 * which a warp's lanes hold the A operand of mma, so weights never move between lanes.
 *
 * A fragment is 16 output channels (rows of W). A weight tile is one fragment by 128 along K, with
 * its scales; or by 64, for f16, bf16 and f32 without 2:4. Tiles are stored as [k-tile][fragment],
 * so a thread block's tiles are contiguous, whatever its BLOCK_N.
 *
 * Lane 4 g + t owns channels g and g + 8. From each 16 stored codes of a channel it has a quad,
 * which is two pairs: codes 2 t and 2 t + 1, then 2 t + 8 and 2 t + 9. Its quads alternate between
 * its two channels.
 *
 *                    k = 0 1   2 3   4 5   6 7   8 9  10 11 12 13 14 15
 *     channel g        | t=0 | t=1 | t=2 | t=3 | t=0 | t=1 | t=2 | t=3 |    quad 0, then 2, ...
 *     channel g + 8    | t=0 | t=1 | t=2 | t=3 | t=0 | t=1 | t=2 | t=3 |    quad 1, then 3, ...
 *
 * A lane's codes fill 32-bit words, in one of two ways:
 *
 *     - f16, bf16, f32 and lookup-table indices are a plain bit stream, in the order of mma's
 *       registers: the first pairs of both channels, then the second pairs.
 *     - Other codes are split into bit planes 8, 4, 2 and 1 wide, low bits first. Quad q of a
 *       plane w wide is in word q w / 8, at bit q w % 8 of each byte. Its first pair is in bytes
 *       0 and 2, and its second in bytes 1 and 3. So one mask leaves a pair in a word's halves,
 *       or a quad in its bytes. Ternary is stored as int2.
 *
 * With 2:4, two words of mma.sp's metadata follow, XORed with 0x44444444.
 *
 * The words are stored in lines, each one coalesced load: four words of every lane while four
 * remain, then two, then one. A scale record for each group follows: 16 scales, then 16 offsets,
 * for channels 0, 8, 1, 9 and so on. A group size that does not divide the tile is stored as one
 * that does. Two-level scales end with a record of the super-block's f16, repeated in each tile:
 *
 *     weight tile    | line | line | ... | scale record | scale record | ... | super-block |
 *
 * Padding is all zero bits. A tile of nothing but padding is valid and finite. */
#ifndef WEIGHTS_LAYOUT_FRAGMENTS_H
#define WEIGHTS_LAYOUT_FRAGMENTS_H

#include "weights/formats/format.h"

enum { FRAGMENT_N = 16, WARP_SIZE = 32, SECTOR_BYTES = 32 };

typedef struct {
    size_t n_frags, k_tiles; /* along N and along K */
    size_t tile_k, tile_bytes;
    size_t lane_quads, lane_words; /* in one tile */
    size_t group_k;                /* 0 if tiles have no scale records */
    size_t scale_record_bytes;
    size_t super_scales_at; /* in a tile */

    /* The sections that follow the tiles, in bytes from the start of the part. */
    size_t channel_scales_at; /* a scale record for each fragment, if scales are per channel */
    size_t tables_at;         /* each padded to 16 bytes; then, if f32, each one's prescale */
    size_t columns_at;        /* the gather indices, then the column scales */
    size_t size;
} fragment_layout_t;

/* Table entries are int8 or f32. */
static inline size_t fragment_lut_entry_bytes(const encoding_t *encoding) {
    return encoding->table_bytes == 1 ? 1 : sizeof(float);
}

/* Parts follow one another, each of `size` bytes. */
fragment_layout_t fragment_layout_of(const part_shape_t *shape);

#endif
