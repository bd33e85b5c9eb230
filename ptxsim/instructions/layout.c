/* The fragment layouts of mma, mma.sp and ldmatrix. A warp is eight groups of four lanes. */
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
