/* The tile scheduler. Y is cut into BLOCK_M x BLOCK_N tiles. A k-tile is BLOCK_K columns, and a
 * fragment of W is 16 channels.
 *
 * Unless the grid is PERSISTENT, each block has one tile. Otherwise runtime/stream_k.h has chosen
 * the grid. With SPLIT_K, the first launch.streamed_tiles are laid end to end, as units of one
 * k-tile, and each block takes an equal range of units:
 *
 *     tiles     |      0      |      1      |      2      |
 *     blocks    |    0    |    1     |    2    |    3     |
 *
 * The blocks then take the remaining tiles whole, in turn. */

constexpr int BLOCK_N_FRAGS = BLOCK_N / 16;

/* A tile, or the range of its k-tiles that one block multiplies. */
struct BlockTile {
    i64 first_token;
    int m; /* up to BLOCK_M */
    int first_n_frag;
    int first_k_tile, end_k_tile;
    u32 index;
};

INLINE u32 k_tile_count(const Launch &launch) {
    return ((u32)launch.k + BLOCK_K - 1) / BLOCK_K;
}

INLINE u32 m_tile_count(const Launch &launch) {
    return (u32)((u64)(launch.m + BLOCK_M - 1) / BLOCK_M);
}

INLINE u32 n_tile_count(const Launch &launch) {
    return ((u32)launch.n + BLOCK_N - 1) / BLOCK_N;
}

/* M varies fastest, so that blocks that read the same weights run together and share them in L2.
 * Too many tokens would not stay there, so those of one band meet all of N first. */
INLINE BlockTile tile_at(const Launch &launch, u32 index) {
    const u32 band_m_tiles = launch.band_m_tiles;
    const u32 m_tiles = m_tile_count(launch), band_tiles = band_m_tiles * n_tile_count(launch);
    const u32 band = m_tiles > band_m_tiles ? index / band_tiles : 0;
    const u32 in_band = index - band * band_tiles,
              height = min(m_tiles - band * band_m_tiles, band_m_tiles);
    BlockTile block;
    block.first_token = (i64)(band * band_m_tiles + in_band % height) * BLOCK_M;
    block.m = (int)min(launch.m - block.first_token, (i64)BLOCK_M);
    block.first_n_frag = in_band / height * BLOCK_N_FRAGS;
    block.first_k_tile = 0;
    block.end_k_tile = k_tile_count(launch);
    block.index = index;
    return block;
}

INLINE u32 streamed_units(const Launch &launch) {
    return launch.streamed_tiles * k_tile_count(launch);
}

INLINE u32 first_unit_of(const Launch &launch, u32 block) {
    return block * streamed_units(launch) / gridDim.x;
}

INLINE u32 block_of_unit(const Launch &launch, u32 unit) {
    return ((unit + 1) * gridDim.x - 1) / streamed_units(launch);
}

/* What a block has left to do. */
struct TileScheduler {
    u32 unit, end_unit, whole_tile;
};

INLINE TileScheduler make_tile_scheduler(const Launch &launch) {
    if (!SPLIT_K)
        return {0, 0, blockIdx.x};
    return {first_unit_of(launch, blockIdx.x), first_unit_of(launch, blockIdx.x + 1),
            launch.streamed_tiles + blockIdx.x};
}

/* Every block has a first tile. */
INLINE BlockTile take_tile(const Launch &launch, TileScheduler &scheduler) {
    const bool is_streamed = SPLIT_K && scheduler.unit < scheduler.end_unit;
    const u32 k_tiles = k_tile_count(launch);
    BlockTile block =
        tile_at(launch, is_streamed ? scheduler.unit / k_tiles : scheduler.whole_tile);
    if (is_streamed) {
        block.first_k_tile = scheduler.unit - block.index * k_tiles;
        block.end_k_tile = min(k_tiles, scheduler.end_unit - block.index * k_tiles);
        scheduler.unit += block.end_k_tile - block.first_k_tile;
    } else {
        scheduler.whole_tile += gridDim.x;
    }
    return block;
}

INLINE bool has_more_tiles(const Launch &launch, const TileScheduler &scheduler) {
    return PERSISTENT && (scheduler.unit < scheduler.end_unit ||
                          scheduler.whole_tile < m_tile_count(launch) * n_tile_count(launch));
}

/* The weight tiles of a block tile, for one k-tile, are contiguous. */
INLINE const u8 *w_tiles_of(const Launch &launch, const BlockTile &block, int k_tile) {
    return launch.weights +
           ((i64)k_tile * n_frag_count(launch) + block.first_n_frag) * W_TILE_BYTES;
}

INLINE int n_frags_of(const Launch &launch, const BlockTile &block) {
    return min(n_frag_count(launch) - block.first_n_frag, BLOCK_N_FRAGS);
}

/* With programmatic dependent launch, a grid starts while the one before it is still running, and
 * may touch only the weights until that one ends. It spends the time bringing about 32 KiB of its
 * first weights into L2. Every thread calls this first. */
INLINE void begin_gemm(const Launch &launch) {
#if __CUDA_ARCH__ >= 900
    constexpr int k_tiles = divide_up(32 << 10, BLOCK_N_FRAGS * W_TILE_BYTES);
    if (threadIdx.x < k_tiles) {
        TileScheduler scheduler = make_tile_scheduler(launch);
        const BlockTile block = take_tile(launch, scheduler);
        const int k_tile = block.first_k_tile + threadIdx.x;
        if (k_tile < block.end_k_tile)
            prefetch_to_l2(w_tiles_of(launch, block, k_tile),
                           n_frags_of(launch, block) * W_TILE_BYTES);
    }
    take_over_from_earlier_grid();
#else
    (void)launch;
#endif
}
