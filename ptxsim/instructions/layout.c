/* The layouts of mma, mma.sp, ldmatrix, wgmma and tensor copies. A warp is eight groups of four
 * lanes. */
#include "ptxsim/instructions/layout.h"

static unsigned group_of(fragment_place_t at) {
    return at.lane / 4;
}

/* The four lanes of a group hold consecutive elements. */
static unsigned along_group(fragment_place_t at) {
    return at.per_word * (at.lane % 4) + at.element;
}

matrix_place_t place_in_a(fragment_place_t at) {
    return (matrix_place_t){group_of(at) + 8 * (at.word % 2),
                            along_group(at) + 4 * at.per_word * (at.word / 2)};
}

matrix_place_t place_in_b(fragment_place_t at) {
    return (matrix_place_t){along_group(at) + 4 * at.per_word * at.word, group_of(at)};
}

matrix_place_t place_in_c(fragment_place_t at) {
    return (matrix_place_t){group_of(at) + 8 * (at.word / 2), 2 * (at.lane % 4) + at.word % 2};
}

matrix_place_t place_in_loaded(fragment_place_t at, bool transposed) {
    if (transposed)
        return (matrix_place_t){along_group(at), group_of(at)};
    return (matrix_place_t){group_of(at), along_group(at)};
}

metadata_place_t metadata_of(matrix_place_t stored, unsigned per_word, unsigned selector) {
    const unsigned first = 4 * (stored.row % 8), half = stored.row / 8, quad = stored.column / 2;
    if (per_word == 2)
        return (metadata_place_t){first + 2 * selector + quad / 4, 4 * half + quad % 4};
    return (metadata_place_t){first + half + 2 * (quad / 8), quad % 8};
}

unsigned expanded_column(unsigned stored_column, unsigned nibble) {
    return 4 * (stored_column / 2) + (nibble >> 2 * (stored_column % 2) & 3);
}

unsigned first_row_of_warp(unsigned warp) {
    return 16 * warp;
}

unsigned first_column_of_fragment(unsigned fragment) {
    return 8 * fragment;
}

/* The number of each 128-byte line is XORed into the numbers of its chunks. */
uint32_t swizzled_offset(uint32_t offset, uint32_t span) {
    return offset ^ (offset >> 7) % (span / 16) << 4;
}

static uint32_t descriptor_field(uint64_t descriptor, unsigned position) {
    return (uint32_t)(descriptor >> position & 0x3fff) * 16;
}

/* Eight rows lie one span apart, and each eight lie one stride from the last. A row's chunks are
 * consecutive within a swizzle. With none, they are the leading offset apart. */
uint32_t described_offset(uint64_t descriptor, unsigned row, unsigned chunk) {
    static const uint32_t spans[] = {16, 128, 64, 32};
    const uint32_t span = spans[descriptor >> 62], start = descriptor_field(descriptor, 0),
                   leading = descriptor_field(descriptor, 16),
                   stride = descriptor_field(descriptor, 32);
    const uint32_t row_start = start + row / 8 * stride + row % 8 * span;
    return swizzled_offset(row_start + chunk * (span == 16 ? leading : 16), span);
}
