/* Turns codes into the terms that microkernel/int8_winograd.h adds weights to. For a pair of
 * activations x and y, those are x + 127 and y - 1.
 *
 * Adding a code must not overflow either byte, so a paired activation may be at most MAX_PAIRED.
 * Few blocks of X reach that far on both sides of zero, so each scale takes the sign that makes its
 * largest paired activation negative. What is still too large is clipped by EXCESS, and gets a bit
 * in `clipped`. */

#define MAX_PAIRED (128 - MAX_CODE)
#define EXCESS (127 - MAX_PAIRED)

_Static_assert(LANES == 16 && SEGMENT_K % 32 == 0, "the clipped codes must fill whole words");

INLINE void pair_activations(x_step *step) {
    const vi32 lanes = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    UNROLL
    for (int i = 0; i < STEP_VECTORS; i++) {
        const vi32 is_paired = lanes % SEGMENT_LANES + i * LANES < 2 * PAIRS;
        const vi32 is_first = is_paired & (lanes % 2 == 0);
        const vu8 limits = select_bytes((vi8)is_paired, (vu8){0} + MAX_PAIRED, (vu8){0} + 127);
        const vu8 shifts = select_bytes((vi8)is_first, (vu8){0} + 127, (vu8)is_paired);
        const vi8 is_clipped = step->codes[i] > (vi8)limits;
        const vu8 terms = (vu8)step->codes[i] + shifts - (vu8)(is_clipped & EXCESS);
        step->codes[i] = (vi8)terms;
        step->clipped[i] = movemask(is_clipped);
        step->compensations -=
            dot_bytes(splat_int(4 * 127), terms, (vi8)swap_lanes((vi32)terms, 1)) & is_first;
    }
}
