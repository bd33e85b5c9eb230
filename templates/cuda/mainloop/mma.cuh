/* The mainloop on mma. The operands are swapped: W is mma's A, in fragments of 16
 * channels, and X is its B, in fragments of 8 tokens, so M is padded only to 8.
 *
 *     block tile   BLOCK_M x BLOCK_N x BLOCK_K   SLICE_K slices of WARPS_M x WARPS_N warps
 *     warp tile    WARP_M x WARP_N x WARP_K      WARP_M_FRAGS x WARP_N_FRAGS accumulator fragments
 *     mma          8 x 16 x MMA_K */

#define WARP_N_FRAGS (WARP_N / 16)
constexpr int WARP_M_FRAGS = divide_up(WARP_M, 8);

constexpr bool HAS_SCALE_BLOCKS =
    IS_SCALED_ALONG_K || NEEDS_F32_ACCURACY || size_of(PACKED_X_TYPE) == 1;

/* A warp dequantizes WARP_K columns of its weights at once, then multiplies them by each fragment
 * of X in turn. WARP_K is a whole number of scale blocks, and of ldmatrix loads of 64 bytes a
 * token. */
constexpr int LDMATRIX_K = 64 / size_of(PACKED_X_TYPE);
constexpr int WARP_K = static_max(LDMATRIX_K, HAS_SCALE_BLOCKS ? SCALE_BLOCK_K : 0);
constexpr int WARP_K_STEPS = WARP_K / MMA_K;
constexpr int WARP_K_SCALE_BLOCKS = static_max(WARP_K / SCALE_BLOCK_K, 1);
constexpr int SCALE_BLOCK_STEPS = WARP_K_STEPS / WARP_K_SCALE_BLOCKS;
constexpr int X_STEP_REGISTERS = 4 * MMA_K / LDMATRIX_K;

struct WarpTile {
    int first_n_frag, first_token; /* in the block tile */
    u32 w_tiles;                   /* the address of its first in stage 0 */
    u32 ldmatrix_addresses[2];     /* this lane's, for each half of 128 bytes of X */
    Scaling channel_scalings[WARP_N_FRAGS];
    PartialSums initial_partial;
    float accumulators[WARP_N_FRAGS][WARP_M_FRAGS][4];
};

struct WFragments {
    FragmentA steps[WARP_K_STEPS];
    Scaling scalings[WARP_K_SCALE_BLOCKS];
};

struct XFragments {
    u32 words[X_TERMS][WARP_K_STEPS * X_STEP_REGISTERS];
    float scales[WARP_K_SCALE_BLOCKS][2]; /* of tokens 2 t and 2 t + 1 */
};

/* If BLOCK_M is below 8, tokens repeat to fill the fragment. */
INLINE int token_of(const WarpTile &warp, int m_frag, u32 token_in_frag) {
    return warp.first_token + 8 * m_frag + token_in_frag % static_min(BLOCK_M, 8);
}

INLINE WarpTile make_warp_tile(const Launch &launch, const BlockTile &block) {
    const u32 warp_in_slice = thread_in_slice() / 32;
    WarpTile warp = {};
    warp.first_n_frag = warp_in_slice % WARPS_N * WARP_N_FRAGS;
    warp.first_token = WARPS_M > 1 ? warp_in_slice / WARPS_N * 8 * WARP_M_FRAGS : 0;
    warp.w_tiles =
        keep_in_register(slice_ring_address() + W_TILES_AT + warp.first_n_frag * W_TILE_BYTES);
    UNROLL
    for (int i = 0; i < 2; i++)
        warp.ldmatrix_addresses[i] = keep_in_register(
            slice_ring_address() + swizzled(token_of(warp, 0, lane_id()), 4 * i + lane_id() / 8));
    UNROLL
    for (int i = 0; i < WARP_N_FRAGS; i++)
        warp.channel_scalings[i] =
            load_channel_scaling(launch, block.first_n_frag + warp.first_n_frag + i);
    warp.initial_partial = initial_partial_sums();
    return warp;
}

INLINE XFragments load_x_fragments(const WarpTile &warp, int stage, int m_frag, int k) {
    XFragments out;
    UNROLL
    for (int load = 0; load < WARP_K / LDMATRIX_K; load++) {
        const int index = k / LDMATRIX_K + load;
        const u32 address =
            warp.ldmatrix_addresses[index % 2] + stage + m_frag * 8 * TOKEN_BYTES + index / 2 * 128;
        UNROLL
        for (int term = 0; term < X_TERMS; term++)
            ldmatrix_x4(address + term * TERM_BYTES, out.words[term] + 4 * load);
    }
    UNROLL
    for (int i = 0; i < 2; i++) {
        const u8 *scales = shared_pointer(slice_ring_address() + stage) + X_SCALES_AT +
                           token_of(warp, m_frag, lane_id() % 4 * 2 + i) * TOKEN_SCALE_BYTES;
        UNROLL
        for (int scale_block = 0; scale_block < WARP_K_SCALE_BLOCKS; scale_block++)
            out.scales[scale_block][i] =
                X_BLOCK_K ? ((const float *)scales)[(k + scale_block * SCALE_BLOCK_K) / 32] : 1;
    }
    return out;
}

INLINE WFragments dequantize_w_fragments(WeightTile w_tile, const u8 *tile_bytes, int k) {
    WFragments w;
    UNROLL
    for (int scale_block = 0; scale_block < WARP_K_SCALE_BLOCKS; scale_block++) {
        w_tile.scaling = w.scalings[scale_block] =
            load_scaling_at(tile_bytes, k + scale_block * SCALE_BLOCK_K, w_tile.scaling);
        UNROLL
        for (int step = scale_block * SCALE_BLOCK_STEPS;
             step < (scale_block + 1) * SCALE_BLOCK_STEPS; step++)
            w.steps[step] = dequantize_fragment(w_tile, k / MMA_K + step);
    }
    return w;
}

INLINE void warp_mma(float accumulators[4], const PartialSums &initial_partial, const WFragments &w,
                     const XFragments &x, int k) {
    UNROLL
    for (int scale_block = 0; scale_block < WARP_K_SCALE_BLOCKS; scale_block++) {
        PartialSums partial = initial_partial;
        if (!HAS_SCALE_BLOCKS)
            memcpy(partial.sums, accumulators, sizeof partial.sums);
        for_each_product<SCALE_BLOCK_STEPS>([&](int i, int w_term, int x_term) {
            const int step = scale_block * SCALE_BLOCK_STEPS + i;
            mma_step(partial, w.steps[step], w_term, x.words[x_term] + step * X_STEP_REGISTERS,
                     k / MMA_K + step);
        });

        if (HAS_SCALE_BLOCKS)
            accumulate_scale_block(accumulators, partial, w.scalings[scale_block],
                                   x.scales[scale_block]);
        else
            memcpy(accumulators, partial.sums, sizeof partial.sums);
    }
}

/* ptxas hoists all the dequantization and mma that it can, and a large warp tile then spills. So
 * fences cut a k-tile into scheduling regions that each keep about 96 registers of X and of partial
 * sums live. */
constexpr bool HIGH_REGISTER_PRESSURE = WARP_N_FRAGS * WARP_M_FRAGS >= (HAS_SCALE_BLOCKS ? 16 : 32);
constexpr int SCALE_BLOCK_REGISTERS = 4 * (WARP_N_FRAGS + (OFFSETS == FLOAT_OFFSETS));
constexpr int M_FRAG_REGISTERS =
    X_TERMS * WARP_K_STEPS * X_STEP_REGISTERS +
    (HAS_SCALE_BLOCKS ? SCALE_BLOCK_REGISTERS * WARP_K_SCALE_BLOCKS : 0);
constexpr int M_FRAGS_IN_FLIGHT = M_FRAG_REGISTERS <= 12 ? 8 : M_FRAG_REGISTERS <= 24 ? 4 : 2;

INLINE void fence_accumulators(WarpTile &warp, int stage, int unique_id) {
    UNROLL
    for (int i = 0; i < WARP_N_FRAGS * WARP_M_FRAGS * 4; i++)
        fence_operand(warp.accumulators[i / 4 / WARP_M_FRAGS][i / 4 % WARP_M_FRAGS][i % 4]);
    scheduling_fence(stage, unique_id);
}

INLINE void multiply_k_tile(const Launch &launch, const BlockTile &block, WarpTile &warp,
                            int stage) {
    const u8 *w_tiles = shared_pointer(warp.w_tiles + stage);
    Codes codes[WARP_N_FRAGS];
    UNROLL
    for (int i = 0; i < WARP_N_FRAGS; i++)
        codes[i] = load_codes(warp.w_tiles + stage + i * W_TILE_BYTES);
    UNROLL
    for (int k = 0; k < BLOCK_K; k += WARP_K) {
        WFragments w_fragments[WARP_N_FRAGS];
        UNROLL
        for (int i = 0, n_frag = warp.first_n_frag; i < WARP_N_FRAGS; i++, n_frag++)
            w_fragments[i] = dequantize_w_fragments(
                {launch, block.first_n_frag + n_frag, n_frag, codes[i], warp.channel_scalings[i]},
                w_tiles + i * W_TILE_BYTES, k);
        UNROLL
        for (int j = 0; j < WARP_M_FRAGS; j++) {
            const XFragments x = load_x_fragments(warp, stage, j, k);
            UNROLL
            for (int i = 0; i < WARP_N_FRAGS; i++)
                warp_mma(warp.accumulators[i][j], warp.initial_partial, w_fragments[i], x, k);
            const bool is_last = j + 1 == WARP_M_FRAGS && k + WARP_K == BLOCK_K;
            if (HIGH_REGISTER_PRESSURE && (j + 1) % M_FRAGS_IN_FLIGHT == 0 && !is_last)
                fence_accumulators(warp, stage, k + j);
        }
    }
}

INLINE void accumulators_to_shared(const Launch &launch, const BlockTile &block,
                                   const WarpTile &warp) {
    UNROLL
    for (int i = 0; i < 2 * WARP_N_FRAGS; i++) {
        const int n_frag = i / 2, n_half = i % 2,
                  channel = 16 * warp.first_n_frag + 8 * i + lane_id() / 4;
        const float factor = epilogue_scale(launch, block.first_n_frag + warp.first_n_frag + n_frag,
                                            warp.channel_scalings[n_frag], n_half);
        UNROLL
        for (int j = 0; j < 2 * WARP_M_FRAGS; j++) {
            const int token = warp.first_token + j / 2 * 8 + lane_id() % 4 * 2 + j % 2;
            if (BLOCK_M >= 8 || token < BLOCK_M)
                *shared_accumulator(slice_index(), token, channel) =
                    warp.accumulators[n_frag][j / 2][2 * n_half + j % 2] * factor *
                    token_scale(launch, block, token);
        }
    }
}

INLINE void multiply_tile(const Launch &launch, const BlockTile &block) {
    /* The prologue fills all stages but one. */
    TileLoader loader = make_tile_loader(launch, block);
    NO_UNROLL
    for (int iteration = 0; iteration < STAGES - 1; iteration++)
        load_stage(launch, block, loader, iteration, iteration * STAGE_BYTES);
    WarpTile warp = make_warp_tile(launch, block);
    fill_shared_lut(launch, block.first_n_frag);
    if (SHARED_LUT_BYTES)
        __syncthreads();

    /* The mainloop. One barrier ensures both that the stage to read has arrived, and that the one
     * read last is free to refill. */
    int read_stage = 0, write_stage = RING_BYTES - STAGE_BYTES;
    NO_UNROLL
    for (int load_iteration = STAGES - 1; load_iteration < iteration_count(block) + STAGES - 1;
         load_iteration++) {
        cp_async_wait<STAGES - 2>();
        slice_barrier();
        load_stage(launch, block, loader, load_iteration, write_stage);
        multiply_k_tile(launch, block, warp, read_stage);
        write_stage = read_stage;
        read_stage = read_stage == RING_BYTES - STAGE_BYTES ? 0 : read_stage + STAGE_BYTES;
    }

    cp_async_wait<0>();
    __syncthreads(); /* the epilogue reuses the stages' shared memory */
    accumulators_to_shared(launch, block, warp);
}
