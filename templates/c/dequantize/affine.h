/* Value map: code - zero.
 *
 * Each value map gives decode_floats(), the four values of a quad before scaling. Those whose
 * values are small integers also give decode_integers(), which adds `raise` to each.
 * VALUE_UNIT is a factor that the map leaves until the sums are complete. A row's own zero
 * point is not taken off here. */

#define VALUE_UNIT 1.0f
#define LARGEST_CODE (TERNARY ? 2 : (1 << CODE_BITS) - 1)

/* 8-bit codes are stored less 128, and this much of it is left over. */
#define VALUE_BIAS (CODE_BITS == 8 ? 128 - ZERO_CODE : 0)

INLINE vi8 decode_integers(strip rows, i64 block, int quad, u8 raise) {
    return (vi8)(load_codes(rows, block, quad) - (u8)(CODE_BITS == 8 ? 0 : ZERO_CODE) + raise);
}

INLINE void decode_floats(strip rows, i64 block, int quad, vf32 out[4]) {
    bytes_to_floats(decode_integers(rows, block, quad, 0), out);
    UNROLL
    for (int i = 0; i < (VALUE_BIAS ? 4 : 0); i++)
        out[i] += VALUE_BIAS;
}
