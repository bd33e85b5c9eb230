/* The tile scheduler. The grid is one-dimensional, with a block for each BLOCK_M x BLOCK_N tile of
 * Y and each split of K. A k-tile is BLOCK_K columns, and a fragment of W is 16 channels. */

constexpr int BLOCK_N_FRAGS = BLOCK_N / 16;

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
