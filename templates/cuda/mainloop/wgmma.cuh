/* The GEMM kernel on Hopper's wgmma. As with mma, the operands are swapped. W is A, which each warp
 * dequantizes into its registers, and X is B, which the tensor cores read from shared memory.
 *
 *     block tile   BLOCK_M x BLOCK_N x BLOCK_K   BLOCK_THREADS consumers, then the producer's warps
 *     warp tile    BLOCK_M x WARP_N              WARP_N_FRAGS fragments of W, one at a time
 *     wgmma        BLOCK_M x 64 x MMA_K          one fragment from each warp of a warpgroup
 *
 * A warpgroup waits for its wgmma after each scale block. Meanwhile the others keep the tensor
 * cores busy. With PING_PONG, two take strict turns, so that they cannot fall into step. */

#define WARP_N_FRAGS (WARP_N / 16)
constexpr int M_FRAGS = BLOCK_M / 8, SUM_COUNT = 4 * M_FRAGS;

/* Without scale blocks, sums stay in the tensor cores for all of K. The generator makes sure that
 * integers then fit 32 bits. */
constexpr bool HAS_SCALE_BLOCKS = IS_SCALED_ALONG_K || NEEDS_F32_ACCURACY || NEEDS_X_SUMS ||
                                  W_OPERAND_TYPE == E4M3 || W_OPERAND_TYPE == E5M2;

template <bool is_promoted> struct AccumulatorType {
    typedef float Type;
};
template <> struct AccumulatorType<false> {
    typedef WgmmaSum Type;
};

/* So many steps are dequantized while the ones before them are multiplied. */
constexpr int SCALE_BLOCK_STEPS = SCALE_BLOCK_K / MMA_K;
constexpr int BATCH_STEPS = static_min(SCALE_BLOCK_STEPS, 4);

constexpr u32 LUT_BARRIER = 1, FIRST_TURN_BARRIER = 2;

struct WarpTile {
    int first_n_frag;          /* in the block tile */
    u32 w_tiles[WARP_N_FRAGS]; /* their addresses in stage 0 */
    Scaling channel_scalings[WARP_N_FRAGS];
    AccumulatorType<HAS_SCALE_BLOCKS>::Type accumulators[WARP_N_FRAGS][SUM_COUNT];
};

/* Hides the origin of a value that every lane has. ptxas then keeps it in a uniform register, as
 * descriptors must be, and does not compute it again in each iteration. */
INLINE u32 as_uniform(u32 value) {
    return __shfl_sync(FULL_MASK, value + lane_id(), 0);
}

/* Fragments past N repeat the last one, and their results are dropped. */
INLINE WarpTile make_warp_tile(const Launch &launch, const BlockTile &block, u32 warp_index) {
    WarpTile warp = {};
    warp.first_n_frag = warp_index * WARP_N_FRAGS;
    UNROLL
    for (int i = 0; i < WARP_N_FRAGS; i++) {
        warp.w_tiles[i] =
            as_uniform(shared_address(W_STAGES_AT) +
                       min(warp.first_n_frag + i, n_frags_of(launch, block) - 1) * W_TILE_BYTES);
        warp.channel_scalings[i] =
            load_channel_scaling(launch, block.first_n_frag + warp.first_n_frag + i);
    }
    return warp;
}

INLINE void take_turn(u32 warpgroup) {
    if (PING_PONG)
        named_barrier_sync(FIRST_TURN_BARRIER + warpgroup, BLOCK_THREADS);
}

INLINE void pass_turn(u32 warpgroup) {
    if (PING_PONG)
        named_barrier_arrive(FIRST_TURN_BARRIER + 1 - warpgroup, BLOCK_THREADS);
}

template <typename Value, int count> INLINE void fence_operands(Value (&values)[count]) {
    UNROLL
    for (int i = 0; i < count; i++)
        fence_operand(values[i]);
}

INLINE u64 x_descriptor(const Stage &stage, int x_term, int step) {
    const int byte = step * MMA_K * size_of(PACKED_X_TYPE),
              panel = x_term * TERM_PANELS + byte / PANEL_ROW_BYTES;
    return stage.first_descriptor + (u64)stage.index * (X_STAGE_BYTES / 16) +
           (panel * PANEL_BYTES + byte % PANEL_ROW_BYTES) / 16;
}

/* The scale blocks of a k-tile overwrite one set of these. Given a set each, ptxas would start on
 * a block before it has promoted the last, and spill. */
struct ScaleBlockSums {
    WgmmaSum sums[SUM_COUNT], x_sums[SUM_COUNT];
};

/* Where one fragment of W meets one scale block, and what that yields. */
struct Product {
    const WeightTile &w_tile;
    const Stage &stage;
    int first_step;
    bool takes_turn;
    WgmmaSum (&sums)[SUM_COUNT], (&x_sums)[SUM_COUNT];
};

INLINE void issue_scale_block(const Product &product, u32 warpgroup) {
    u32 ones[4] = {OPERAND_ONES, OPERAND_ONES, OPERAND_ONES, OPERAND_ONES};
    bool adds = !HAS_SCALE_BLOCKS, adds_x_sums = false;
    UNROLL
    for (int batch = 0; batch < SCALE_BLOCK_STEPS / BATCH_STEPS; batch++) {
        const int first_step = product.first_step + batch * BATCH_STEPS;
        FragmentA fragments[BATCH_STEPS];
        UNROLL
        for (int i = 0; i < BATCH_STEPS; i++) {
            fragments[i] = dequantize_fragment(product.w_tile, first_step + i);
            UNROLL
            for (int term = 0; term < W_TERMS; term++)
                fence_operands(fragments[i].terms[term]);
            if (SPARSE)
                fence_operand(fragments[i].metadata);
        }
        if (NEEDS_X_SUMS && batch == 0)
            fence_operands(ones);
        if (product.takes_turn && batch == 0)
            take_turn(warpgroup);
        wgmma_fence();
        for_each_product<BATCH_STEPS>([&](int i, int w_term, int x_term) {
            const u64 x = x_descriptor(product.stage, x_term, first_step + i);
            const bool is_odd = (first_step + i) % 2;
            wgmma(product.sums, adds, fragments[i].terms[w_term], x, fragments[i].metadata, is_odd);
            adds = true;
            if (NEEDS_X_SUMS && w_term == 0) {
                wgmma(product.x_sums, adds_x_sums, ones, x, fragments[i].metadata, is_odd);
                adds_x_sums = true;
            }
        });
    }
}

INLINE void finish_issued(u32 warpgroup) {
    wgmma_commit();
    pass_turn(warpgroup);
    wgmma_wait_all();
}

/* `k` counts from the start of the stage's scales. */
INLINE void promote(float accumulators[SUM_COUNT], const Product &product, int k) {
    fence_operands(product.sums);
    if (NEEDS_X_SUMS)
        fence_operands(product.x_sums);
    const u8 *scales = shared_pointer(x_scales_address(product.stage)) +
                       lane_id() % 4 * 2 * TOKEN_SCALE_BYTES + k / 32 * sizeof(float);
    UNROLL
    for (int j = 0; j < M_FRAGS; j++) {
        float x_scales[2];
        UNROLL
        for (int i = 0; i < 2; i++)
            x_scales[i] =
                X_BLOCK_K ? *(const float *)(scales + (8 * j + i) * TOKEN_SCALE_BYTES) : 1;
        accumulate_scale_block(accumulators + 4 * j,
                               as_partial_sums(product.sums + 4 * j, product.x_sums + 4 * j),
                               product.w_tile.scaling, x_scales);
    }
}

template <typename Accumulators>
INLINE void multiply_fragment(Accumulators &accumulators, ScaleBlockSums &block, WeightTile w_tile,
                              u32 address, int i, int k_tile, const Stage &stage, u32 warpgroup) {
    UNROLL
    for (int k = 0; k < BLOCK_K; k += SCALE_BLOCK_K) {
        w_tile.scaling = load_scaling_at(shared_pointer(address), k, w_tile.scaling);
        if constexpr (HAS_SCALE_BLOCKS) {
            const Product product = {w_tile, stage, k / MMA_K, true, block.sums, block.x_sums};
            issue_scale_block(product, warpgroup);
            finish_issued(warpgroup);
            promote(accumulators, product, k_tile * BLOCK_K % 128 + k);
        } else {
            issue_scale_block({w_tile, stage, k / MMA_K, i == 0, accumulators, block.x_sums},
                              warpgroup);
        }
    }
}

INLINE void multiply_k_tile(const Launch &launch, const BlockTile &block, WarpTile &warp,
                            int k_tile, const Stage &stage, u32 warpgroup) {
    ScaleBlockSums sums = {};
    UNROLL
    for (int i = 0, n_frag = warp.first_n_frag; i < WARP_N_FRAGS; i++, n_frag++) {
        const u32 address = warp.w_tiles[i] + stage.index * W_STAGE_BYTES;
        multiply_fragment(warp.accumulators[i], sums,
                          {launch, block.first_n_frag + n_frag, n_frag, load_codes(address),
                           warp.channel_scalings[i]},
                          address, i, k_tile, stage, warpgroup);
    }
    if (!HAS_SCALE_BLOCKS)
        finish_issued(warpgroup);
}

/* A thread's accumulators are of two channels and many tokens, and Y wants the opposite. So each
 * warp turns them around in its own shared memory, a few tokens at a time. The padding puts tokens
 * 2 t of a fragment eight banks apart. */
constexpr int STAGED_M = static_min(BLOCK_M, 16), STAGING_PITCH = WARP_N + 4;
constexpr int STAGING_BYTES = STAGED_M * STAGING_PITCH * sizeof(float);
static_assert(PIPELINE_END + CONSUMER_WARPS * STAGING_BYTES <= SHARED_BYTES,
              "no room for the stages");

/* The loop over tokens is not unrolled, so it picks its registers by a chain of uniform branches.
 */
INLINE void stage_accumulators(const WarpTile &warp, const float factors[2 * WARP_N_FRAGS],
                               int first_token, float *staging) {
    staging += lane_id() % 4 * 2 * STAGING_PITCH + lane_id() / 4;
    UNROLL
    for (int first = 0; first < BLOCK_M; first += STAGED_M) {
        if (first != first_token)
            continue;
        UNROLL
        for (int i = 0; i < 2 * WARP_N_FRAGS; i++) {
            UNROLL
            for (int j = 0; j < STAGED_M / 4; j++)
                staging[(j / 2 * 8 + j % 2) * STAGING_PITCH + 8 * i] =
                    factors[i] *
                    (float)warp.accumulators[i / 2][first / 2 + j / 2 * 4 + i % 2 * 2 + j % 2];
        }
        asm volatile("" ::: "memory"); /* or the branches would be merged into a table in memory */
    }
}

INLINE void warp_epilogue(const Launch &launch, const BlockTile &block, const WarpTile &warp,
                          u32 warp_index) {
    float *staging = (float *)(shared_memory + PIPELINE_END + warp_index * STAGING_BYTES);
    float factors[2 * WARP_N_FRAGS];
    UNROLL
    for (int i = 0; i < 2 * WARP_N_FRAGS; i++)
        factors[i] = epilogue_scale(launch, block.first_n_frag + warp.first_n_frag + i / 2,
                                    warp.channel_scalings[i / 2], i % 2);
    constexpr int quads = WARP_N / 4;
    const int channel = lane_id() % quads * 4;
    NO_UNROLL
    for (int first = 0; first < block.m; first += STAGED_M) {
        stage_accumulators(warp, factors, first, staging);
        __syncwarp();
        NO_UNROLL
        for (int i = lane_id() / quads; i < min(STAGED_M, block.m - first); i += 32 / quads) {
            const float4 sums = *(const float4 *)(staging + i * STAGING_PITCH + channel);
            const float scale = token_scale(launch, block, first + i);
            store_sums(launch, block, first + i, 16 * warp.first_n_frag + channel,
                       {sums.x * scale, sums.y * scale, sums.z * scale, sums.w * scale});
        }
        __syncwarp();
    }
    finish_partial_tile<quads, 32>(launch, block, 16 * warp.first_n_frag, lane_id());
}

/* Per-channel tables change with the tile. */
INLINE void refill_shared_lut(const Launch &launch, const BlockTile &block) {
#if CHANNEL_TABLES
    if (!SHARED_LUT_BYTES)
        return;
    named_barrier_sync(LUT_BARRIER, BLOCK_THREADS);
    fill_shared_lut(launch, block.first_n_frag);
    named_barrier_sync(LUT_BARRIER, BLOCK_THREADS);
#else
    (void)launch, (void)block;
#endif
}

INLINE void consume(const Launch &launch, u32 warp_index) {
    const u32 warpgroup = warp_index / 4;
    TileScheduler scheduler = make_tile_scheduler(launch);
    Stage stage = first_stage(as_uniform(shared_address(0)));
    if (warpgroup == 1)
        pass_turn(warpgroup);
    NO_UNROLL
    do {
        const BlockTile block = take_tile(launch, scheduler);
        WarpTile warp = make_warp_tile(launch, block, warp_index);
        refill_shared_lut(launch, block);
        UNROLL
        for (int i = 0; !HAS_SCALE_BLOCKS && i < WARP_N_FRAGS; i++)
            fence_operands(warp.accumulators[i]);
        NO_UNROLL
        for (int k_tile = block.first_k_tile; k_tile < block.end_k_tile; k_tile++, advance(stage)) {
            mbarrier_wait(full_barrier(stage), stage.parity);
            multiply_k_tile(launch, block, warp, k_tile, stage, warpgroup);
            if (X_BLOCK_K) /* its loads of X's scales may still be in flight */
                fence_async_proxy();
            __syncwarp();
            if (is_elected())
                mbarrier_arrive(empty_barrier(stage));
        }
        UNROLL
        for (int i = 0; !HAS_SCALE_BLOCKS && i < WARP_N_FRAGS; i++)
            fence_operands(warp.accumulators[i]);
        warp_epilogue(launch, block, warp, warp_index);
    } while (has_more_tiles(launch, scheduler));
    if (warpgroup == 0)
        take_turn(warpgroup); /* the last, so that no arrival is left at the barrier */
}

/* Two consumer warpgroups that need more than a third of the registers each take the producer's.
 * That takes a whole warpgroup of producers, of which one thread works. */
constexpr bool MOVES_REGISTERS = PRODUCER_THREADS == 128;

KERNEL void __launch_bounds__(BLOCK_THREADS + PRODUCER_THREADS, BLOCKS_PER_SM)
    GEMM(const Launch launch, const __grid_constant__ TensorMap x_map,
         const __grid_constant__ TensorMap x_scales_map) {
    const InputMaps maps = {x_map, x_scales_map};
    begin_pipeline(maps);
#if !CHANNEL_TABLES
    if (threadIdx.x < BLOCK_THREADS)
        fill_shared_lut(launch, 0);
#endif
    __syncthreads();
    begin_gemm(launch);
    const u32 warp = as_uniform(threadIdx.x / 32);
    if (warp >= CONSUMER_WARPS) {
        if (MOVES_REGISTERS)
            lower_register_limit<24>();
        if (warp == CONSUMER_WARPS && is_elected())
            produce(launch, maps);
    } else {
        if (MOVES_REGISTERS)
            raise_register_limit<240>();
        consume(launch, warp);
    }
}
