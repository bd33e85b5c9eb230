/* int8 operands, summed exactly in 32 bits.
 *
 * Converting an integer to a float is slow, so sums start from the bits of ROUNDER, and one float
 * subtraction reads them. That holds below 2^22, which 128 columns of 255 x 127 just stay within.
 */

struct Partial {
    int sums[4], inputs[4];
};

INLINE Partial new_partial() {
    const int start = __float_as_int(ROUNDER);
    return {{start, start, start, start}, {}};
}

INLINE void multiply_step(Partial &partial, const Operand &weights, const u32 *input, int, int) {
    mma_int8(partial.sums, weights.words, input);
    const u32 ones[4] = {0x01010101, 0x01010101, 0x01010101, 0x01010101};
    if (OFFSETS)
        mma_int8(partial.inputs, ones, input);
}

INLINE float partial_value(const Partial &partial, const Scaling &scaling, int i) {
    const int zero = OFFSETS ? scaling.zeros[i / 2] - BYTE_ZERO : 0;
    return __int_as_float(partial.sums[i] - zero * partial.inputs[i]) - ROUNDER;
}

INLINE float input_total(const Partial &partial, int i) {
    return __int_as_float(partial.inputs[i] + __float_as_int(ROUNDER)) - ROUNDER;
}
