/* f16 or bf16 operands, dense or 2:4, accumulated in f32. Each operand type in operands/ defines:
 *
 *     MMA_K                  the K of one mma, which is one step of the mainloop
 *     FragmentA              a step's weights, from dequantize_fragment()
 *     PartialSums            unscaled sums over one scale block, from initial_partial_sums()
 *     mma_step()             adds one step to those
 *     scaled_sum()           one of them, corrected for its zero point and scaled
 *     x_sum()                the sum of X over the scale block, which a float offset multiplies */

constexpr int MMA_K = SPARSE ? 32 : 16;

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

/* Each term is below 2^-7 of the one before, so the products left out are within 2^-21. */
INLINE void mma_step(PartialSums &partial, const FragmentA &weights, const u32 *x, int term,
                     int step) {
    UNROLL
    for (int i = 0; i < W_TERMS && i + term < 3; i++)
        mma_16bit(partial.sums, weights.terms[i], x, weights.metadata, step);
    const u32 one = DEQUANTIZE_TYPE == F16 ? 0x3c003c00 : 0x3f803f80,
              ones[4] = {one, one, one, one};
    if (OFFSETS == FLOAT_OFFSETS)
        mma_16bit(partial.x_sums, ones, x, weights.metadata, step);
}

INLINE float scaled_sum(const PartialSums &partial, int i, float scale, int) {
    return scale * partial.sums[i];
}

INLINE float x_sum(const PartialSums &partial, int i) {
    return partial.x_sums[i];
}
