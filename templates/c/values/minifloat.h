/* Value map: floats of 5 to 8 bits. */

#define BIAS ((1 << (EXPONENT_BITS - 1)) - 1)

#if EXPONENT_BITS < 5 || (EXPONENT_BITS == 5 && CODE_BITS == 8)
/* With its exponent's last bit on f16's, a code is an f16 that is too small by a power of two.
 * That is exact for subnormals too, and for E5M2's infinities and NaNs. */
#define VALUE_UNIT ((float)(1 << (15 - BIAS)))

INLINE void decode_floats(strip rows, i64 block, int quad, vf32 out[4]) {
    const int gap = 5 - EXPONENT_BITS, spare_bits = 8 - CODE_BITS;
    const vu16 pairs = separate_pairs((vu16)load_codes(rows, block, quad));
    UNROLL
    for (int odd = 0; odd < 2; odd++) {
        const vi16 on_top = (vi16)(pairs << (odd ? spare_bits : spare_bits + 8));
        const u16 sign_and_magnitude = (u16)(0x8000 | (0x7f00 << spare_bits & 0x7fff) >> gap);
        lane_halves halves[2];
        split_halves((vu16)(on_top >> gap) & sign_and_magnitude, halves);
        out[odd] = from_f16(halves[0]);
        out[odd + 2] = from_f16(halves[1]);
    }
}
#else
/* These exponents pass f16's range, so the bits go into an f32. Read as a normal number, a
 * subnormal code gives v where 2 v - least_normal is meant, and that is the lesser only for them.
 */
#define VALUE_UNIT 1.0f

INLINE void decode_floats(strip rows, i64 block, int quad, vf32 out[4]) {
    const vu32 codes = (vu32)load_codes(rows, block, quad);
    const vf32 least_normal = (vf32)splat_int((128 - BIAS) << 23);
    UNROLL
    for (int i = 0; i < 4; i++) {
        const vu32 on_top = codes >> 8 * i << (32 - CODE_BITS);
        const vi32 normal =
            (magnitude_bits((vf32)on_top) >> (8 - EXPONENT_BITS)) + ((127 - BIAS) << 23);
        const vi32 magnitude = min_ints(normal, (vi32)((vf32)normal * 2 - least_normal));
        out[i] = (vf32)((vu32)magnitude | (on_top & 0x80000000));
    }
}
#endif
