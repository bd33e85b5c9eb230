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

/* The CPU's and Vulkan's layouts interleave this many channels, in lines of a 32-bit word each. */
enum { LINE_CHANNELS = 16 };

/* The channels to copy, of those that share lines. Packing takes all that exist, and writes zeros
 * for the others and for any padding along K. */
typedef struct {
    bool packing;
    const part_t *part;
    size_t first_lane, last_lane;
    size_t rows[LINE_CHANNELS]; /* where each lane's channel is in the part's arrays */
} channel_set_t;

/* Channels from `first`, up to `last` - 1 or the end of its lines. */
channel_set_t channel_set_of(bool packing, const part_t *part, size_t first, size_t last);

/* Where their scales and offsets begin, in a layout of [group][channel]. */
typedef struct {
    uint8_t *scales, *offsets;
    uint8_t *super_scales, *super_offsets;
    size_t groups;      /* padding included */
    size_t super_pitch; /* in bytes, from one super-block to the next */
} scaling_sections_t;

/* Every scale and offset of the channels, at both levels. */
void transfer_channel_scaling(const channel_set_t *channels, const scaling_sections_t *sections);

/* How codes lie in blocks of lines. Up to 8 bits, a block has 32 codes of each channel, whose bits
 * are split into planes 8, 4, 2 and 1 wide, low bits first. Quad q, which is four successive codes,
 * has a plane w wide in the channel's word of line q w / 8, at bit q w % 8 of each byte. Wider
 * codes simply fill the channel's words. */
typedef struct {
    uint8_t *start;
    size_t pitch; /* in bytes, from one block to the next */
    size_t block_codes;
    unsigned bits;
    uint8_t negative_zero; /* a code that is stored as 0 */
    uint8_t flip;          /* bits that are stored inverted */
    bool is_transposed;    /* each 16 bytes, as a 4 x 4 matrix */
    bool splits_words;     /* a line has its words' low halves, and then their high halves */
} code_blocks_t;

/* The channels' codes, and any 2:4 positions, which are a plain 2-bit plane after each block's. */
void transfer_code_blocks(const channel_set_t *channels, const code_blocks_t *blocks);

#endif
