/* The parameters of every kernel, for Y[M,N] = X[M,K] W[N,K]^T. A token is a row of X, and a
 * channel is a row of W.
 *
 * M, N and K are launch arguments. So one binary serves every shape, and the one that is verified
 * on a small shape is the one that ships. */

/* This is opscope_cuda_launch. Strides count elements. */
struct Launch {
    const u8 *weights, *input;
    u8 *output;
    const float *addend, *bias; /* either may be null */
    i64 m, input_stride, output_stride, accumulate;
    alignas(8) int k, n; /* the low halves of 64-bit constants */
    i64 channel_scales_at, tables_at, columns_at, unused_constant;
    alignas(8) u32 band_m_tiles;
    u8 *partial_sums;
    u64 counter_tag;
    alignas(8) u32 streamed_tiles;
};

INLINE int n_frag_count(const Launch &launch) {
    return divide_up(launch.n, 16);
}

INLINE int padded_k(const Launch &launch) {
    return round_up(launch.k, BLOCK_K);
}

/* The byte offset of the scales in a packed token. They follow all its terms. */
INLINE i64 x_scales_at(const Launch &launch) {
    return (i64)padded_k(launch) * X_TERMS * size_of(PACKED_X_TYPE);
}
