/* The multistage cp.async pipeline. Each slice streams its k-tiles of W and X through its own ring
 * of STAGES stages in shared memory.
 *
 *     stage    | X as [term][token][16-byte chunk] | BLOCK_N_FRAGS weight tiles | X's scales |
 *
 * X is XOR-swizzled: chunk c of token i is stored at c ^ (i % 8). Each 8 x 8 matrix of ldmatrix is
 * one chunk of eight tokens, which then lie in different banks. Out-of-bounds copies zero-fill, so
 * the mainloop has no edge cases. */

constexpr int SLICE_THREADS = BLOCK_THREADS / SLICE_K;
constexpr int TOKEN_BYTES = BLOCK_K * size_of(PACKED_X_TYPE);
constexpr int TERM_BYTES = BLOCK_M * TOKEN_BYTES;
constexpr int TOKEN_SCALE_BYTES = X_BLOCK_K ? BLOCK_K / 32 * sizeof(float) : 0;

constexpr int W_TILES_AT = X_TERMS * TERM_BYTES;
constexpr int X_SCALES_AT = W_TILES_AT + BLOCK_N_FRAGS * W_TILE_BYTES;
constexpr int STAGE_BYTES = round_up(X_SCALES_AT + BLOCK_M * TOKEN_SCALE_BYTES, 128);
constexpr int RING_BYTES = STAGES * STAGE_BYTES;
static_assert(SHARED_LUT_BYTES + SLICE_K * RING_BYTES <= SHARED_BYTES, "no room for the stages");

/* cp.async can add only a small immediate to its address register, so each thread's chunks lie
 * close together: a warp copies one contiguous range of the weights, and eight lanes copy along a
 * token. */
constexpr int WARP_COPY_BYTES = BLOCK_N_FRAGS * W_TILE_BYTES / (SLICE_THREADS / 32);
constexpr int TOKENS_PER_COPY = SLICE_THREADS / 8;

INLINE int slice_index() {
    return SLICE_K > 1 ? threadIdx.x / SLICE_THREADS : 0;
}

INLINE u32 thread_in_slice() {
    return SLICE_K > 1 ? threadIdx.x % SLICE_THREADS : threadIdx.x;
}

INLINE void slice_barrier() {
    if (SLICE_THREADS == 32)
        __syncwarp();
    else
        __syncthreads();
}

INLINE u32 slice_ring_address() {
    return shared_address(SHARED_LUT_BYTES + slice_index() * RING_BYTES);
}

INLINE u32 swizzled(u32 token, u32 chunk) {
    return token * TOKEN_BYTES + (chunk ^ token % 8) * 16;
}

INLINE int first_weight_byte() {
    return thread_in_slice() / 32 * WARP_COPY_BYTES + 16 * lane_id();
}

/* One thread's addresses for the copies. */
struct TileLoader {
    const u8 *weights, *x, *x_scales; /* its first chunks of the next k-tile */
    u32 shared_weights, shared_x[2];  /* in stage 0; shared_x[1] is 4 tokens on */
    u32 thread;                       /* in its slice */
    int first_predicated;             /* the first iteration with anything out of bounds */
};

INLINE i64 token_stride(const Launch &launch) {
    return launch.input_stride * size_of(PACKED_X_TYPE);
}

INLINE TileLoader make_tile_loader(const Launch &launch, const BlockTile &block) {
    const int n_frags = n_frag_count(launch), k_tile = block.first_k_tile + slice_index();
    const u32 token = thread_in_slice() / 8, chunk = thread_in_slice() % 8;
    const u8 *first_token = launch.input + block.first_token * token_stride(launch);
    const bool is_full = block.first_n_frag + BLOCK_N_FRAGS <= n_frags && block.m == BLOCK_M;
    const u32 full_k_tiles = min(block.end_k_tile, launch.k / BLOCK_K) - block.first_k_tile;
    return {w_tiles_of(launch, block, k_tile) + first_weight_byte(),
            first_token + token * token_stride(launch) + (i64)k_tile * TOKEN_BYTES + 16 * chunk,
            first_token + thread_in_slice() * token_stride(launch) + x_scales_at(launch) +
                k_tile * TOKEN_SCALE_BYTES,
            keep_in_register(slice_ring_address() + W_TILES_AT + first_weight_byte()),
            {keep_in_register(slice_ring_address() + swizzled(token, chunk)),
             keep_in_register(slice_ring_address() + swizzled(token + 4, chunk))},
            keep_in_register(thread_in_slice()),
            is_full ? (int)(full_k_tiles / SLICE_K) : 0};
}

/* How much of a k-tile is in bounds, from the block tile's corner. */
struct Extent {
    int weight_bytes, m, k;
};

template <bool is_predicated>
INLINE void copy_weights(const TileLoader &loader, int stage, const Extent &extent) {
    UNROLL
    for (int at = 0; at < WARP_COPY_BYTES; at += 512)
        if (at + 512 <= WARP_COPY_BYTES || (int)(loader.thread % 32) < (WARP_COPY_BYTES - at) / 16)
            cp_async<16, is_predicated>(loader.shared_weights + stage + at, loader.weights + at,
                                        first_weight_byte() + at < extent.weight_bytes);
}

template <bool is_predicated>
INLINE void copy_x(const Launch &launch, const TileLoader &loader, int stage,
                   const Extent &extent) {
    const int first_token = loader.thread / 8, first_byte = thread_in_slice() % 8 * 16;
    if (TOKENS_PER_COPY > BLOCK_M && first_token >= BLOCK_M)
        return;
    UNROLL
    for (int i = 0; i < X_TERMS * divide_up(BLOCK_M, TOKENS_PER_COPY); i++) {
        const int term = i % X_TERMS, token = i / X_TERMS * TOKENS_PER_COPY;
        const u32 destination = loader.shared_x[token / 4 % 2] + stage + term * TERM_BYTES +
                                token / 8 * 8 * TOKEN_BYTES;
        const u8 *source = loader.x + token * token_stride(launch) +
                           (i64)term * padded_k(launch) * size_of(PACKED_X_TYPE);
        UNROLL
        for (int at = 0; at < TOKEN_BYTES; at += 128)
            cp_async<16, is_predicated>(destination + at, source + at,
                                        first_token + token < extent.m &&
                                            (first_byte + at) / size_of(PACKED_X_TYPE) < extent.k);
    }
}

template <bool is_predicated>
INLINE void copy_x_scales(const Launch &launch, const TileLoader &loader, int stage,
                          const Extent &extent) {
    UNROLL
    for (int first = 0; X_BLOCK_K && first < BLOCK_M; first += SLICE_THREADS) {
        const int token = first + loader.thread;
        if (SLICE_THREADS <= BLOCK_M || token < BLOCK_M)
            cp_async<TOKEN_SCALE_BYTES, is_predicated>(
                slice_ring_address() + stage + X_SCALES_AT + token * TOKEN_SCALE_BYTES,
                loader.x_scales + first * token_stride(launch), token < extent.m);
    }
}

template <bool is_predicated>
INLINE void copy_k_tile(const Launch &launch, const TileLoader &loader, int stage,
                        const Extent &extent) {
    copy_weights<is_predicated>(loader, stage, extent);
    copy_x<is_predicated>(launch, loader, stage, extent);
    copy_x_scales<is_predicated>(launch, loader, stage, extent);
}

/* In each iteration of the mainloop, each slice takes one k-tile. */
INLINE int iteration_count(const BlockTile &block) {
    return divide_up(block.end_k_tile - block.first_k_tile, SLICE_K);
}

/* Issues one iteration's copies, as one commit group, into the stage at byte `stage` of the ring.
 * Iterations must come in order. Those past the last copy nothing. */
INLINE void load_stage(const Launch &launch, const BlockTile &block, TileLoader &loader,
                       int iteration, int stage) {
    if (iteration < loader.first_predicated) {
        copy_k_tile<false>(launch, loader, stage, {});
    } else if (iteration < iteration_count(block)) {
        const int k_tile = block.first_k_tile + iteration * SLICE_K + slice_index();
        const Extent extent = {n_frags_of(launch, block) * W_TILE_BYTES, block.m,
                               launch.k - k_tile * BLOCK_K};
        copy_k_tile<true>(launch, loader, stage, k_tile < block.end_k_tile ? extent : Extent{});
    }
    cp_async_commit();
    loader.weights += (i64)n_frag_count(launch) * (SLICE_K * W_TILE_BYTES);
    loader.x += SLICE_K * TOKEN_BYTES;
    loader.x_scales += SLICE_K * TOKEN_SCALE_BYTES;
}
