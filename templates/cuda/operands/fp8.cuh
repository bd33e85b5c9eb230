/* fp8 operands. Tensor cores are reported to accumulate them with only 13 or 14 bits, so partial
 * sums are promoted to true f32 accumulators at least once every BLOCK_K. */

struct PartialSums {
    float sums[4];
};

INLINE PartialSums initial_partial_sums() {
    return {};
}

INLINE void mma_step(PartialSums &partial, const FragmentA &weights, int, const u32 *x, int) {
    mma(W_OPERAND_TYPE, PACKED_X_TYPE, partial.sums, weights.terms[0], x);
}

INLINE PartialSums as_partial_sums(const float sums[4], const float *) {
    return {{sums[0], sums[1], sums[2], sums[3]}};
}

INLINE float scaled_sum(const PartialSums &partial, int i, float scale, int) {
    return scale * partial.sums[i];
}

/* fp8 has no offsets. */
INLINE float x_sum(const PartialSums &, int) {
    return 0;
}
