/* int8 operands, accumulated exactly in int32.
 *
 * Int-to-float conversion is slow, so sums start from the bits of ROUNDING_MAGIC, and one float
 * subtraction converts them. That holds below 2^22, and 128 x 255 x 127 is just below it. */

struct PartialSums {
    int sums[4], x_sums[4];
};

/* ptxas would rematerialize the constant before each mma, so a shuffle hides that it is one. */
INLINE PartialSums initial_partial_sums() {
    PartialSums partial = {};
    UNROLL
    for (int i = 0; i < 4; i++)
        partial.sums[i] = __shfl_sync(FULL_MASK, __float_as_int(ROUNDING_MAGIC) + lane_id() - i, i);
    return partial;
}

INLINE void mma_step(PartialSums &partial, const FragmentA &weights, int, const u32 *x, int) {
    mma_int8(partial.sums, weights.terms[0], x);
    const u32 ones[4] = {OPERAND_ONES, OPERAND_ONES, OPERAND_ONES, OPERAND_ONES};
    if (NEEDS_X_SUMS)
        mma_int8(partial.x_sums, ones, x);
}

INLINE PartialSums as_partial_sums(const int sums[4], const int x_sums[4]) {
    PartialSums partial = {};
    UNROLL
    for (int i = 0; i < 4; i++) {
        partial.sums[i] = sums[i] + __float_as_int(ROUNDING_MAGIC);
        partial.x_sums[i] = NEEDS_X_SUMS ? x_sums[i] : 0;
    }
    return partial;
}

INLINE float scaled_sum(const PartialSums &partial, int i, float scale, int zero) {
    const int correction = OFFSETS ? (zero - BYTE_ZERO) * partial.x_sums[i] : 0;
    const float biased = __int_as_float(partial.sums[i] - correction);
    /* An f16 times ROUNDING_MAGIC is exact, and so is that times a byte, so the subtraction folds
     * into the FMA. */
    return SCALE_BYTES == 2 || TWO_LEVEL ? fmaf(biased, scale, -ROUNDING_MAGIC * scale)
                                         : scale * (biased - ROUNDING_MAGIC);
}

INLINE float x_sum(const PartialSums &partial, int i) {
    return __int_as_float(partial.x_sums[i] + __float_as_int(ROUNDING_MAGIC)) - ROUNDING_MAGIC;
}
