/* int8 operands, summed exactly in 32 bits.
 *
 * Converting an integer to a float is slow, so sums start from the bits of ROUNDER, and one float
 * subtraction reads them. That holds below 2^22, which 128 columns of 255 x 127 just stay within.
 */

struct Partial {
    int sums[4], inputs[4];
};

/* ptxas would set the constant up afresh for each product, so it is made to look like a variable.
 */
INLINE Partial new_partial() {
    Partial partial = {};
    UNROLL
    for (int i = 0; i < 4; i++)
        partial.sums[i] = __shfl_sync(ALL_LANES, __float_as_int(ROUNDER) + lane() - i, i);
    return partial;
}

INLINE void multiply_step(Partial &partial, const Operand &weights, const u32 *input, int, int) {
    mma_int8(partial.sums, weights.words, input);
    const u32 ones[4] = {0x01010101, 0x01010101, 0x01010101, 0x01010101};
    if (OFFSETS)
        mma_int8(partial.inputs, ones, input);
}

INLINE float scaled_sum(const Partial &partial, int i, float scale, int zero) {
    const int correction = OFFSETS ? (zero - BYTE_ZERO) * partial.inputs[i] : 0;
    const float carried = __int_as_float(partial.sums[i] - correction);
    /* An f16 times ROUNDER is exact, and so is that times a byte, so the subtraction can ride on
     * the product. */
    return SCALE_BYTES == 2 || TWO_LEVEL ? fmaf(carried, scale, -ROUNDER * scale)
                                         : scale * (carried - ROUNDER);
}

INLINE float input_total(const Partial &partial, int i) {
    return __int_as_float(partial.inputs[i] + __float_as_int(ROUNDER)) - ROUNDER;
}
