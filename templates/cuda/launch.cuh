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
    alignas(8) int k, n, k_splits; /* the low halves of 64-bit constants */
    i64 channel_scales_at, tables_at, columns_at;
};

struct BlockTile {
    i64 first_token;
    int m; /* up to BLOCK_M */
    int first_n_frag, split;
    int first_k_tile, end_k_tile;
};

/* M varies fastest, so that blocks that read the same weights run together and share them in L2. */
INLINE BlockTile schedule_block_tile(const Launch &launch) {
    const u32 m_tiles = (u32)((u64)(launch.m + BLOCK_M - 1) / BLOCK_M);
    const u32 n_tile_and_split = blockIdx.x / m_tiles, k_splits = launch.k_splits;
    const u32 k_tiles = ((u32)launch.k + BLOCK_K - 1) / BLOCK_K;
    BlockTile block;
    block.first_token = (i64)(blockIdx.x % m_tiles) * BLOCK_M;
    block.m = (int)min(launch.m - block.first_token, (i64)BLOCK_M);
    block.first_n_frag = n_tile_and_split / k_splits * BLOCK_N_FRAGS;
    block.split = n_tile_and_split % k_splits;
    block.first_k_tile = k_tiles * block.split / k_splits;
    block.end_k_tile = k_tiles * (block.split + 1) / k_splits;
    return block;
}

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
