/* Finishes tiles that several blocks share, in the same launch and with no waiting.
 *
 * Each block stores its f32 partial sums in the workspace, and counts itself in. Whichever is last
 * adds them all, in the order of the blocks, so results repeat to the bit. A warp has the same part
 * of the tile in every block, so each warp does this by itself, with its own counter.
 *
 * A block has at most two partial tiles: the one that it finishes or passes through, and the one
 * that it begins. The counters of a tile are those of the block that begins it.
 *
 *     each block's workspace    | counters | tile that it does not begin | tile that it begins | */

constexpr int COUNTER_BYTES = 128;
constexpr int PARTIAL_TILE_BYTES = BLOCK_M * BLOCK_N * sizeof(float);
static_assert(COUNTER_BYTES + 2 * PARTIAL_TILE_BYTES == BLOCK_WORKSPACE_BYTES || !SPLIT_K,
              "no room for the partial sums");
static_assert(BLOCK_THREADS / 32 * sizeof(u64) <= COUNTER_BYTES, "no room for the counters");

INLINE bool is_partial(const Launch &launch, const BlockTile &block) {
    return SPLIT_K && (u32)(block.end_k_tile - block.first_k_tile) < k_tile_count(launch);
}

INLINE u8 *block_workspace(const Launch &launch, u32 block_index) {
    return launch.partial_sums + (u64)block_index * BLOCK_WORKSPACE_BYTES;
}

/* As [token][channel], from the tile's corner. */
INLINE float4 *partial_sums(const Launch &launch, u32 block_index, bool begins_tile, int token,
                            int channel) {
    u8 *tile =
        block_workspace(launch, block_index) + COUNTER_BYTES + begins_tile * PARTIAL_TILE_BYTES;
    return (float4 *)((float *)tile + token * BLOCK_N + channel);
}

/* Where a mainloop hands over four channels of a token, counted from the tile's corner. */
INLINE void store_sums(const Launch &launch, const BlockTile &block, int token, int channel,
                       float4 sums) {
    if (16 * block.first_n_frag + channel >= launch.n)
        return;
    if (is_partial(launch, block))
        *partial_sums(launch, blockIdx.x, block.first_k_tile == 0, token, channel) = sums;
    else
        epilogue(OUTPUT_TYPE, launch, block.first_token + token, 16 * block.first_n_frag + channel,
                 sums);
}

/* The workspace may hold anything, so a word is a counter only while its top 56 bits are the
 * launch's tag. Whoever finds it untagged tags it; if that fails, another has just done so. The
 * last to arrive takes the tag off again. */
INLINE bool is_last_to_arrive(const Launch &launch, u64 *counter, u32 arrivals) {
    u64 seen = 0;
    if (lane_id() == 0)
        seen = load_relaxed(counter);
    __syncwarp(); /* the whole warp's sums are to be released */
    bool is_last = false;
    if (lane_id() == 0) {
        if (seen >> 8 != launch.counter_tag >> 8)
            compare_and_swap(counter, seen, launch.counter_tag);
        is_last = increment_and_synchronize(counter) == launch.counter_tag + arrivals - 1;
        if (is_last)
            *counter = 0;
    }
    __syncwarp();
    return __shfl_sync(FULL_MASK, is_last, 0);
}

/* Adds the partial sums of blocks `first` to `end` - 1, for four channels of `batch` tokens that
 * are `token_step` apart. They are loaded together, as each load is a round trip to L2. */
template <int batch, int token_step>
INLINE void reduce_quads(const Launch &launch, const BlockTile &block, u32 first, u32 end,
                         int token, int channel) {
    const int m = 16 * block.first_n_frag + channel < launch.n ? block.m : 0;
    float4 sums[batch] = {};
#pragma unroll 8 / batch
    for (u32 other = first; other < end; other++) {
        UNROLL
        for (int i = 0; i < batch; i++)
            if (token + i * token_step < m)
                sums[i] =
                    add_float4(sums[i], __ldcg(partial_sums(launch, other, other == first,
                                                            token + i * token_step, channel)));
    }
    UNROLL
    for (int i = 0; i < batch; i++)
        if (token + i * token_step < m)
            epilogue(OUTPUT_TYPE, launch, block.first_token + token + i * token_step,
                     16 * block.first_n_frag + channel, sums[i]);
}

/* Whole warps call this once they have stored their sums. Of the quads of channels from
 * `first_channel`, as [token][quad], each thread has stored number `thread` and then every
 * `threads`-th.
 *
 * Every lane goes round the loop as often as the others. If they could part here, ptxas would use
 * no uniform registers in the mainloop. */
template <int quads_per_token, int threads>
INLINE void finish_partial_tile(const Launch &launch, const BlockTile &block, int first_channel,
                                u32 thread) {
    static_assert(threads % quads_per_token == 0, "a thread keeps to the same channels");
    constexpr int token_step = threads / quads_per_token,
                  batch = static_min(divide_up(BLOCK_M, token_step), 4);
    if (!is_partial(launch, block) || (int)(thread / 32 * 32) >= block.m * quads_per_token)
        return;
    const u32 first_unit = block.index * k_tile_count(launch),
              first = block_of_unit(launch, first_unit),
              end = block_of_unit(launch, first_unit + k_tile_count(launch) - 1) + 1;
    u64 *counter = (u64 *)block_workspace(launch, first) + threadIdx.x / 32;
    if (!is_last_to_arrive(launch, counter, end - first))
        return;
    NO_UNROLL
    for (int token = 0; token < block.m; token += batch * token_step)
        reduce_quads<batch, token_step>(launch, block, first, end, token + thread / quads_per_token,
                                        first_channel + thread % quads_per_token * 4);
}
