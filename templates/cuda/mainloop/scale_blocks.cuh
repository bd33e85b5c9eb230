/* What the mma and wgmma mainloops share.
 *
 * Weights enter the tensor cores unscaled, so that they stay exact. A scale block is a range of K
 * over which no scale of W or X changes. Its partial sums start from zero, and are scaled in f32 as
 * they are added to the accumulators.
 *
 * Tensor cores truncate as they add, so a long sum drifts towards zero by more than f32 would. With
 * three terms of X, then, blocks are short, and the smallest products are added first. */

constexpr bool NEEDS_F32_ACCURACY = X_TERMS == 3;
constexpr bool IS_SCALED_ALONG_K = SCALES_IN_MAINLOOP || X_BLOCK_K;
constexpr int MAX_SCALE_BLOCK_K = NEEDS_F32_ACCURACY ? 64 : BLOCK_K;
constexpr int SCALE_BLOCK_K = static_min(
    MAX_SCALE_BLOCK_K, static_min(GROUP_K ? GROUP_K : BLOCK_K, X_BLOCK_K ? X_BLOCK_K : BLOCK_K));

/* A product's order is the sum of its two terms' numbers. Each term is below 2^-7 of the one
 * before, so the products left out are within 2^-21. */
constexpr int MAX_ORDER = static_min(W_TERMS + X_TERMS - 2, 2);

/* Calls multiply(step, w_term, x_term) for each product of `steps` steps, the smallest first. */
template <int steps, typename Multiply> INLINE void for_each_product(Multiply multiply) {
    UNROLL
    for (int order = MAX_ORDER; order >= 0; order--) {
        UNROLL
        for (int step = 0; step < steps; step++) {
            UNROLL
            for (int x_term = 0; x_term < X_TERMS; x_term++)
                if (x_term <= order && order - x_term < W_TERMS)
                    multiply(step, order - x_term, x_term);
        }
    }
}

INLINE void accumulate_scale_block(float accumulators[4], const PartialSums &partial,
                                   const Scaling &scaling, const float x_scales[2]) {
    UNROLL
    for (int i = 0; i < 4; i++) {
        const int n_half = i / 2;
        float sum = scaled_sum(partial, i, SCALES_IN_MAINLOOP ? scaling.scales[n_half] : 1,
                               scaling.zeros[n_half]);
        if (OFFSETS == FLOAT_OFFSETS)
            sum += scaling.offsets[n_half] * x_sum(partial, i);
        accumulators[i] += sum * x_scales[i % 2];
    }
}

/* X's scale, if it has one for each token. */
INLINE float token_scale(const Launch &launch, const BlockTile &block, int token) {
    if (!X_QUANTIZATION || X_BLOCK_K)
        return 1;
    const i64 start = (block.first_token + min(token, block.m - 1)) * launch.input_stride;
    return *(const float *)(launch.input + start * size_of(PACKED_X_TYPE) + x_scales_at(launch));
}
