/* The CUDA layout, shared by every architecture, batch size and kind of kernel. It is the order in
 * which a warp's lanes hold the A operand of mma, so weights never change lanes.
 *
 * A tile is 16 rows, and a slab is 128 columns of one (64 if dense and not 2:4) with their scales.
 * Slabs are stored as [column][tile], so the tiles of a block of any height are one run of bytes.
 *
 * Lane 4 g + t owns rows g and g + 8. Of each 16 stored codes of a row it has a quad, made of two
 * pairs: codes 2 t and 2 t + 1, then 2 t + 8 and 2 t + 9. Its quads alternate between its rows.
 *
 *                k = 0 1   2 3   4 5   6 7   8 9  10 11 12 13 14 15
 *     row g        | t=0 | t=1 | t=2 | t=3 | t=0 | t=1 | t=2 | t=3 |    quad 0, then 2, ...
 *     row g + 8    | t=0 | t=1 | t=2 | t=3 | t=0 | t=1 | t=2 | t=3 |    quad 1, then 3, ...
 *
 * A lane's codes fill 32-bit words. Dense values and table indices run on from bit to bit, in
 * the order of mma's registers: the first pairs of both rows, then the second pairs. Other
 * codes are split into planes 8, 4, 2 and 1 wide, low bits first: quad q of a plane w wide is in
 * word q w / 8, at bit q w % 8 of each byte, with its pairs in bytes 0 and 2, and 1 and 3. So a
 * mask leaves a pair in the halves of a word, or a quad in its bytes. Ternary is stored as int2.
 * With 2:4, two words of mma.sp's metadata follow, XORed with 0x44444444.
 *
 * The words are stored in lines: four of each lane while four remain, then two, then one. After
 * them stands a record for each group of columns: 16 scales, then 16 offsets, in the order of rows
 * 0, 8, 1, 9 and so on. A group that does not divide a slab is stored as groups that do. The
 * outer level of two-level scales is a last record, of f16, which neighbouring slabs repeat:
 *
 *     slab     | line | line | ... | record | record | ... | outer record |
 *
 * Padding is all zero bits, and a slab of nothing else is valid and finite. */
#ifndef WEIGHTS_LAYOUT_FRAGMENTS_H
#define WEIGHTS_LAYOUT_FRAGMENTS_H

#include "weights/formats/format.h"

enum { FRAGMENT_N = 16, WARP_SIZE = 32, SECTOR_BYTES = 32 };

typedef struct {
    size_t n_frags, k_tiles; /* down and across */
    size_t tile_k, tile_bytes;
    size_t lane_quads, lane_words; /* of a lane, in a slab */
    size_t group_k;                /* 0 if a slab has no records */
    size_t scale_record_bytes;
    size_t outer_scales_at; /* in a slab */

    /* The sections that follow the slabs, in bytes from the start of the part. */
    size_t channel_scales_at; /* a record for each tile, where scales span whole rows */
    size_t tables_at;  /* each padded to 16 bytes; then, if f32, what takes each peak to 2^14 */
    size_t columns_at; /* the gathered columns, then the column scales */
    size_t size;
} fragment_layout_t;

/* Table entries are int8 or f32. */
static inline size_t fragment_entry_bytes(const encoding_t *axes) {
    return axes->table_bytes == 1 ? 1 : sizeof(float);
}

/* Parts follow one another, each of `size` bytes. */
fragment_layout_t fragment_layout_of(const part_shape_t *shape);

#endif
