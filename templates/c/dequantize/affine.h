/* Decodes affine integers: value = code - ZERO_CODE.
 *
 * Each file in this folder decodes one value map, and the microkernel applies scales and zero
 * points. A file defines:
 *
 *     decode_floats()     the four values of a quad, a vector for each
 *     DECODE_SCALE        a constant factor that decoding leaves to the epilogue
 *
 * For the bf16 microkernel, it or float_pairs.h defines:
 *
 *     decode_pairs()      the quad as bf16: its first two values in each lane, then its last two
 *
 * If the values are small integers, it also defines:
 *
 *     decode_integers()   the quad as signed bytes, with `plus` added to each
 *     DECODE_CORRECTION   what must still be added to those bytes to get the values */

#define DECODE_SCALE 1.0f
#define MAX_CODE (TERNARY ? 2 : (1 << CODE_BITS) - 1)

/* 8-bit codes are stored minus 128, whatever their ZERO_CODE is. */
#define DECODE_CORRECTION (CODE_BITS == 8 ? 128 - ZERO_CODE : 0)

INLINE vi8 decode_integers(subpanel w, i64 block, int quad, u8 plus) {
    return (vi8)(load_codes(w, block, quad) - (u8)(CODE_BITS == 8 ? 0 : ZERO_CODE) + plus);
}

INLINE void decode_floats(subpanel w, i64 block, int quad, vf32 out[4]) {
    bytes_to_floats(decode_integers(w, block, quad, 0), out);
    UNROLL
    for (int i = 0; i < (DECODE_CORRECTION ? 4 : 0); i++)
        out[i] += DECODE_CORRECTION;
}
