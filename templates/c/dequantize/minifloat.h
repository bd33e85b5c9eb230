/* Value map: floats of 5 to 8 bits. No subnormal f32 is ever formed, since some processors are
 * slow on them and some programs flush them to zero. */

#define MANTISSA_BITS (CODE_BITS - 1 - EXPONENT_BITS)
#define BIAS ((1 << (EXPONENT_BITS - 1)) - 1)
#define SIGN_BIT (1 << (CODE_BITS - 1))

#if MANTISSA_BITS >= 2 && MANTISSA_BITS <= 4
/* Builds bf16 from bytes; going through f16 is simpler, but its conversion is the slower way.
 *
 * Adding LIFT to a magnitude raises its exponent, which makes room below for the subnormals. It
 * also leaves only the 16 least magnitudes with their top bit clear, so one shuffle can normalize
 * those and pass over the rest. The result is too large by a power of two. */
#define LIFT 112
#define VALUE_UNIT (0.5f / (float)(1LL << ((LIFT >> MANTISSA_BITS) + BIAS)))

INLINE u8 normalizing_step(int magnitude) {
    if (magnitude == 0)
        return (u8)-LIFT;
    if (magnitude >= 1 << MANTISSA_BITS)
        return 0;
    const int shift = MANTISSA_BITS - (31 - __builtin_clz((unsigned)magnitude));
    return (u8)((magnitude << shift) - (shift << MANTISSA_BITS) - magnitude);
}

INLINE void decode_floats(strip rows, i64 block, int quad, vf32 out[4]) {
    u8 steps[16];
    UNROLL
    for (int i = 0; i < 16; i++)
        steps[i] = normalizing_step(i);
    const vu8 codes = load_codes(rows, block, quad), lifted = (codes & (SIGN_BIT - 1)) + LIFT;
    const vu8 low = lifted + lookup(splat_16_bytes(steps), LOOKUP_WRAPS ? lifted : lifted - LIFT);
    /* The sign and the top bit of the exponent, or neither for zero; -0 is packed as 0. */
    vu16 high = (vu16)times_sign((vi8){0} + 0x40, (vi8)((vu16)codes << (8 - CODE_BITS)));
    if (CODE_BITS == 8 && EXPONENT_BITS == 5) /* infinities and NaNs */
        high |= (vu16)((vi8)(codes & 0x7f) >= 0x7c) & 0x3f3f;
    UNROLL
    for (int odd = 0; odd < 2; odd++) {
        const vi16 shift = (vi16){0} + (i16)(1 << (7 - MANTISSA_BITS) << 8 * odd);
        vu32 halves =
            (vu32)((vu16)multiply_pairs(low, (vi8)shift) | (odd ? high & 0xff00 : high << 8));
        PIN(halves);
        out[odd] = (vf32)(halves << 16);
        out[odd + 2] = (vf32)(halves & 0xffff0000);
    }
}
#else
/* The bits go straight into an f32. Read as a normal number, a subnormal code gives v where
 * 2 v - least_normal is meant, and that is the lesser of the two only for subnormals. */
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
