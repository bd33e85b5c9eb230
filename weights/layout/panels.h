/* The CPU layout, shared by every instruction set and batch size.
 *
 * Rows are taken 16 at a time, as a panel, and a panel's codes are one sequential stream of blocks.
 * A block holds 32 codes of each row in 64-byte lines. A line gives each row a 32-bit lane, whose
 * bytes are a quad: four consecutive codes.
 *
 *               row 0         row 1               row 15
 *     line   | k0 k1 k2 k3 | k0 k1 k2 k3 | ... | k0 k1 k2 k3 |
 *
 * Narrow codes share lines. Their bits are split into planes 4, 2 and 1 wide, low bits first, and
 * quad q of a plane w wide sits in line q w / 8 at bit q w % 8. So a 4-bit block is four lines,
 * with even quads in the low nibbles, and a 3-bit block is two lines of low bits and one of high
 * bits. 8-bit affine codes are stored less 128, as signed bytes. Dense values are stored a column
 * at a time, 16 rows wide. A 2:4 block covers 64 columns, and ends with a 2-bit plane of positions.
 *
 * Two details spare the kernels work. Small floats store -0 as 0. Where a shuffled table holds
 * floats, each 16 bytes of codes are transposed: k0 of four rows, then k1, and so on.
 *
 * Scales and offsets stand apart, as [panel][group][16 rows], and so do their outer levels. Padding
 * is all zero bits. Integer codes end with enough of it that the last panel, like the others, can
 * be read on to a multiple of MAX_SPAN_K columns. */
#ifndef WEIGHTS_LAYOUT_PANELS_H
#define WEIGHTS_LAYOUT_PANELS_H

#include "weights/formats/format.h"

enum { PANEL_N = 16, LINE_BYTES = 64, MAX_SPAN_K = 128 };

typedef enum {
    NO_TABLE,
    /* Byte planes for shuffles, as [byte][line]. A shared table has a line for each 16 entries,
     * repeated across it. Row tables have four lines a panel: the 16 bytes above rows 4 i to
     * 4 i + 3 in line j are the table of row 4 i + j. */
    SHUFFLED_TABLE,
    INDEXED_TABLE /* f32 entries, as [row][entry], where shuffles would be slower */
} table_layout_t;

typedef struct {
    size_t panels, blocks;
    size_t block_codes, block_k, block_bytes;
    size_t groups, outer_groups; /* of a padded row */

    table_layout_t table;
    size_t table_bytes, table_lines;

    /* Where each section begins, in bytes from the start of the part. */
    size_t tables_at, columns_at, column_scales_at, scales_at, offsets_at;
    size_t outer_scales_at, outer_offsets_at, codes_at;
    size_t size;
} panel_layout_t;

/* Parts follow one another, each of `size` bytes. */
panel_layout_t panel_layout_of(const part_shape_t *shape);

#endif
