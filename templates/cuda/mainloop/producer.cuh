/* The pipeline of the wgmma mainloop, and the one thread that fills it. That thread runs ahead of
 * the consumers, into their next tile too. A stage holds one k-tile:
 *
 *     X            for each term and each 128 bytes along K, a panel of BLOCK_M swizzled rows
 *     X's scales   16 bytes for each token, which serve 128 along K
 *     weights      BLOCK_N_FRAGS weight tiles, or as many as lie within N
 *
 * A stage's `full` mbarrier counts the bytes that arrive, and its `empty` one the consumer warps
 * that have finished with it. */

constexpr int CONSUMER_WARPS = BLOCK_THREADS / 32;
constexpr int TOKEN_BYTES = BLOCK_K * size_of(PACKED_X_TYPE);
constexpr int PANEL_ROW_BYTES = 128, PANEL_BYTES = BLOCK_M * PANEL_ROW_BYTES;
constexpr int TERM_PANELS = TOKEN_BYTES / PANEL_ROW_BYTES;
constexpr int X_STAGE_BYTES = X_TERMS * TERM_PANELS * PANEL_BYTES;
constexpr int TOKEN_SCALE_BYTES = X_BLOCK_K ? 16 : 0;
constexpr int SCALE_STAGE_BYTES = BLOCK_M * TOKEN_SCALE_BYTES;
constexpr int W_STAGE_BYTES = BLOCK_N_FRAGS * W_TILE_BYTES;

/* A swizzle repeats every 1024 bytes, from address 0. */
constexpr int X_STAGES_AT = round_up(SHARED_LUT_BYTES, 1024);
constexpr int SCALE_STAGES_AT = X_STAGES_AT + STAGES * X_STAGE_BYTES;
constexpr int W_STAGES_AT = SCALE_STAGES_AT + STAGES * SCALE_STAGE_BYTES;
constexpr int BARRIERS_AT = W_STAGES_AT + STAGES * W_STAGE_BYTES;
constexpr int PIPELINE_END = BARRIERS_AT + STAGES * 2 * sizeof(u64);

/* A position in the ring. The parity flips each time that it wraps. */
struct Stage {
    u32 index, parity;
    u32 base;             /* the address of shared memory */
    u64 first_descriptor; /* of X in stage 0 */
};

INLINE Stage first_stage(u32 base) {
    return {0, 0, base, swizzled_descriptor(base + X_STAGES_AT)};
}

INLINE void advance(Stage &stage) {
    if (++stage.index == STAGES)
        stage.index = 0, stage.parity ^= 1;
}

INLINE u32 full_barrier(const Stage &stage) {
    return stage.base + BARRIERS_AT + stage.index * 2 * sizeof(u64);
}

INLINE u32 empty_barrier(const Stage &stage) {
    return full_barrier(stage) + sizeof(u64);
}

INLINE u32 x_address(const Stage &stage) {
    return stage.base + X_STAGES_AT + stage.index * X_STAGE_BYTES;
}

INLINE u32 x_scales_address(const Stage &stage) {
    return stage.base + SCALE_STAGES_AT + stage.index * SCALE_STAGE_BYTES;
}

INLINE u32 weights_address(const Stage &stage) {
    return stage.base + W_STAGES_AT + stage.index * W_STAGE_BYTES;
}

/* The kernel's parameters after the first. */
struct InputMaps {
    const TensorMap &x, &x_scales;
};

/* The whole block calls this, before a barrier. */
INLINE void begin_pipeline(const InputMaps &maps) {
    Stage stage = first_stage(shared_address(0));
    stage.index = threadIdx.x;
    if (stage.index < STAGES) {
        mbarrier_init(full_barrier(stage), 1);
        mbarrier_init(empty_barrier(stage), CONSUMER_WARPS);
        fence_async_proxy();
    }
    if (threadIdx.x == BLOCK_THREADS)
        prefetch_tensor_map(maps.x);
}

INLINE void fill_stage(const Launch &launch, const InputMaps &maps, const BlockTile &block,
                       int k_tile, const Stage &stage) {
    const u32 full = full_barrier(stage), weight_bytes = n_frags_of(launch, block) * W_TILE_BYTES;
    const int token = (int)block.first_token;
    mbarrier_wait(empty_barrier(stage), stage.parity ^ 1);
    fence_async_proxy(); /* after the consumers' loads */
    mbarrier_arrive_expecting(full, weight_bytes + X_STAGE_BYTES + SCALE_STAGE_BYTES);
    bulk_copy(weights_address(stage), w_tiles_of(launch, block, k_tile), weight_bytes, full);
    UNROLL
    for (int panel = 0; panel < X_TERMS * TERM_PANELS; panel++) {
        const int term_k_tile = panel / TERM_PANELS * k_tile_count(launch) + k_tile;
        copy_box(x_address(stage) + panel * PANEL_BYTES, maps.x,
                 term_k_tile * TOKEN_BYTES + panel % TERM_PANELS * PANEL_ROW_BYTES, token, full);
    }
    if (X_BLOCK_K)
        copy_box(x_scales_address(stage), maps.x_scales, k_tile * BLOCK_K / 128 * TOKEN_SCALE_BYTES,
                 token, full);
}

INLINE void produce(const Launch &launch, const InputMaps &maps) {
    TileScheduler scheduler = make_tile_scheduler(launch);
    Stage stage = first_stage(shared_address(0));
    NO_UNROLL
    do {
        const BlockTile block = take_tile(launch, scheduler);
        NO_UNROLL
        for (int k_tile = block.first_k_tile; k_tile < block.end_k_tile; k_tile++, advance(stage))
            fill_stage(launch, maps, block, k_tile, stage);
    } while (has_more_tiles(launch, scheduler));
}
