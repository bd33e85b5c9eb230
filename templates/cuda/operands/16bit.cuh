/* f16 or bf16 operands, dense or 2:4, accumulated in f32. Each operand type in operands/ defines:
 *
 *     MMA_K                  the K of one mma, which is one step of the mainloop
 *     FragmentA              a step's weights, from dequantize_fragment()
 *     PartialSums            unscaled sums over one scale block, from initial_partial_sums()
 *     mma_step()             adds the product of one term of W and one of X to those
 *     as_partial_sums()      makes them from wgmma's sums, which start from zero
 *     NEEDS_X_SUMS           whether X is also multiplied by a fragment of OPERAND_ONES
 *     scaled_sum()           one of them, corrected for its zero point and scaled
 *     x_sum()                the sum of X over the scale block, which a float offset multiplies */

constexpr int MMA_K = SPARSE ? 32 : 16;
constexpr bool NEEDS_X_SUMS = OFFSETS == FLOAT_OFFSETS;
constexpr u32 OPERAND_ONES = DEQUANTIZE_TYPE == F16 ? 0x3c003c00 : 0x3f803f80;

struct FragmentA {
    u32 terms[W_TERMS][4];
    u32 metadata;
};

struct PartialSums {
    float sums[4], x_sums[4];
};

INLINE FragmentA dequantize_fragment(const WeightTile &w_tile, int step) {
    FragmentA fragment;
    UNROLL
    for (int r = 0; r < 4; r++) {
        u32 terms[W_TERMS];
        dequantize_terms(w_tile, 4 * step + r, terms);
        UNROLL
        for (int i = 0; i < W_TERMS; i++)
            fragment.terms[i][r] = terms[i];
    }
    fragment.metadata = metadata_word(w_tile.codes, step / 2);
    return fragment;
}

INLINE PartialSums initial_partial_sums() {
    return {};
}

INLINE void mma_16bit(float sums[4], const u32 a[4], const u32 *b, u32 metadata, int step) {
    if (!SPARSE)
        mma(DEQUANTIZE_TYPE, DEQUANTIZE_TYPE, sums, a, b);
    else if (step % 2)
        mma_sparse<1>(DEQUANTIZE_TYPE, sums, a, b, metadata);
    else
        mma_sparse<0>(DEQUANTIZE_TYPE, sums, a, b, metadata);
}

INLINE void mma_step(PartialSums &partial, const FragmentA &weights, int w_term, const u32 *x,
                     int step) {
    mma_16bit(partial.sums, weights.terms[w_term], x, weights.metadata, step);
    const u32 ones[4] = {OPERAND_ONES, OPERAND_ONES, OPERAND_ONES, OPERAND_ONES};
    if (NEEDS_X_SUMS && w_term == 0)
        mma_16bit(partial.x_sums, ones, x, weights.metadata, step);
}

INLINE PartialSums as_partial_sums(const float sums[4], const float x_sums[4]) {
    PartialSums partial = {};
    UNROLL
    for (int i = 0; i < 4; i++)
        partial.sums[i] = sums[i], partial.x_sums[i] = NEEDS_X_SUMS ? x_sums[i] : 0;
    return partial;
}

INLINE float scaled_sum(const PartialSums &partial, int i, float scale, int) {
    return scale * partial.sums[i];
}

INLINE float x_sum(const PartialSums &partial, int i) {
    return partial.x_sums[i];
}
