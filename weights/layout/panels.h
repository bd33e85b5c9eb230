/* The CPU's packed layout of W[N,K], shared by every instruction set and batch size.
 *
 * A panel is PANEL_N = 16 output channels (rows of W), and its codes are one sequential stream of
 * blocks along K. A block holds 32 codes of each channel, in 64-byte lines. A line gives each
 * channel a 32-bit lane, whose bytes are a quad: four consecutive codes, as vpdpbusd and sdot take
 * them.
 *
 *               channel 0     channel 1           channel 15
 *     line   | k0 k1 k2 k3 | k0 k1 k2 k3 | ... | k0 k1 k2 k3 |
 *
 * Codes under 8 bits share lines. Their bits are split into planes 4, 2 and 1 wide, low bits first,
 * and quad q of a plane w wide sits in line q w / 8 at bit q w % 8. So a 4-bit block is four lines,
 * with even quads in the low nibbles, and a 3-bit block is two lines of low bits and one of high
 * bits. 8-bit affine codes are stored minus 128, as signed bytes. f16, bf16 and f32 are stored as
 * [k][16 channels]. A 2:4 block covers 64 values of k, and ends with a 2-bit plane of positions.
 *
 * Two details save the kernels work. Small floats store -0 as 0. Where a shuffled table holds
 * floats, each 16 bytes of codes are transposed: k0 of four channels, then k1, and so on.
 *
 * Scales and offsets have sections of their own, as [panel][group][16 channels], and so do those of
 * super-blocks. Padding is all zero bits. Integer codes end with enough of it that the last panel,
 * like the others, can be read with K rounded up to a multiple of MAX_SPAN_K. */
#ifndef WEIGHTS_LAYOUT_PANELS_H
#define WEIGHTS_LAYOUT_PANELS_H

#include "runtime/panel_shape.h"
#include "weights/formats/encoded.h"

enum { MAX_SPAN_K = 128 };

typedef enum {
    NO_TABLE,
    /* Byte planes for shuffles, as [byte][line]. A shared table has a line for each 16 entries,
     * repeated across it. Per-channel tables have four lines for each panel: in line j, the 16
     * bytes in the lanes of channels 4 i to 4 i + 3 are the table of channel 4 i + j. */
    SHUFFLED_TABLE,
    INDEXED_TABLE /* f32 entries, as [channel][entry], where shuffles would be slower */
} table_layout_t;

typedef struct {
    opscope_panel_format format;
    struct opscope_shape shape;
    size_t block_codes;
    table_layout_t table;
    size_t table_bytes, table_lines;
} panel_layout_t;

static inline bool has_transposed_codes(const panel_layout_t *layout) {
    return layout->table == SHUFFLED_TABLE && layout->table_bytes > 1;
}

/* Parts follow one another, each of `shape.size` bytes. */
panel_layout_t panel_layout_of(const part_shape_t *shape);

/* The packer in pieces, for a tensor that is not of low rank. With a periodic one, a large matrix
 * passes through small arrays. Together they write every byte, and none twice, so they may run at
 * once. The first copies what rows share. The second copies rows, which must be whole panels if it
 * is packing. */
void transfer_panel_shared(bool packing, const encoded_t *tensor, uint8_t *bytes);
void transfer_panel_rows(bool packing, const encoded_t *tensor, size_t first, size_t last,
                         uint8_t *bytes);

#endif
