/* Decodes floats of 5 to 8 bits. No subnormal f32 is ever formed, since some processors are slow
 * on them and some programs flush them to zero. */

#define MANTISSA_BITS (CODE_BITS - 1 - EXPONENT_BITS)
#define EXPONENT_BIAS ((1 << (EXPONENT_BITS - 1)) - 1)
#define SIGN_BIT (1 << (CODE_BITS - 1))

#if MANTISSA_BITS >= 2 && MANTISSA_BITS <= 4
/* Builds bf16 from bytes. Going through f16 is simpler, but its conversion is slower.
 *
 * Adding MAGNITUDE_OFFSET raises the exponent, which makes room below for the subnormals. It also
 * leaves only the 16 smallest magnitudes with their top bit clear, so one shuffle can normalize
 * those and skip the rest. The result is too large by a power of two, which DECODE_SCALE undoes. */
#define MAGNITUDE_OFFSET 112
#define DECODE_SCALE (0.5f / (float)(1LL << ((MAGNITUDE_OFFSET >> MANTISSA_BITS) + EXPONENT_BIAS)))

INLINE u8 normalizing_step(int magnitude) {
    if (magnitude == 0)
        return (u8)-MAGNITUDE_OFFSET;
    if (magnitude >= 1 << MANTISSA_BITS)
        return 0;
    const int shift = MANTISSA_BITS - (31 - __builtin_clz((unsigned)magnitude));
    return (u8)((magnitude << shift) - (shift << MANTISSA_BITS) - magnitude);
}

INLINE void decode_floats(subpanel w, i64 block, int quad, vf32 out[4]) {
    u8 steps[16];
    UNROLL
    for (int i = 0; i < 16; i++)
        steps[i] = normalizing_step(i);
    const vu8 codes = load_codes(w, block, quad),
              offset_magnitudes = (codes & (SIGN_BIT - 1)) + MAGNITUDE_OFFSET;
    const vu8 low =
        offset_magnitudes +
        shuffle_bytes(splat_16_bytes(steps),
                      SHUFFLE_WRAPS ? offset_magnitudes : offset_magnitudes - MAGNITUDE_OFFSET);
    /* The sign and the top bit of the exponent, or neither for zero; -0 is packed as 0. */
    vu16 high = (vu16)apply_sign((vi8){0} + 0x40, (vi8)((vu16)codes << (8 - CODE_BITS)));
    if (CODE_BITS == 8 && EXPONENT_BITS == 5) /* infinities and NaNs */
        high |= (vu16)((vi8)(codes & 0x7f) >= 0x7c) & 0x3f3f;
    UNROLL
    for (int odd = 0; odd < 2; odd++) {
        const vi16 shift = (vi16){0} + (i16)(1 << (7 - MANTISSA_BITS) << 8 * odd);
        vu32 halves =
            (vu32)((vu16)multiply_pairs(low, (vi8)shift) | (odd ? high & 0xff00 : high << 8));
        VALUE_BARRIER(halves);
        out[odd] = (vf32)(halves << 16);
        out[odd + 2] = (vf32)(halves & 0xffff0000);
    }
}
#else
/* The bits go straight into an f32. Read as a normal number, a subnormal code gives v where
 * 2 v - min_normal is meant, and that is the smaller of the two only for subnormals. */
#define DECODE_SCALE 1.0f

INLINE void decode_floats(subpanel w, i64 block, int quad, vf32 out[4]) {
    const vu32 codes = (vu32)load_codes(w, block, quad);
    const vf32 min_normal = (vf32)splat_int((128 - EXPONENT_BIAS) << 23);
    UNROLL
    for (int i = 0; i < 4; i++) {
        const vu32 left_aligned = codes >> 8 * i << (32 - CODE_BITS);
        const vi32 normal = (magnitude_bits((vf32)left_aligned) >> (8 - EXPONENT_BITS)) +
                            ((127 - EXPONENT_BIAS) << 23);
        const vi32 magnitude = min_ints(normal, (vi32)((vf32)normal * 2 - min_normal));
        out[i] = (vf32)((vu32)magnitude | (left_aligned & 0x80000000));
    }
}
#endif
