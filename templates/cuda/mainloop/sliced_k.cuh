/* Ends a tile of the mma and SIMT mainloops. Each of the SLICE_K slices writes its accumulators to
 * shared memory, as [slice][token][channel], and the whole block adds them in order. */

/* The padding puts tokens 2 t of a fragment eight banks apart. */
constexpr int EPILOGUE_PITCH = BLOCK_N + 4;
static_assert(SLICE_K * BLOCK_M * EPILOGUE_PITCH * sizeof(float) <= SHARED_BYTES,
              "no room for the accumulators");

INLINE float *shared_accumulator(int slice, int token, int channel) {
    return (float *)shared_memory + (slice * BLOCK_M + token) * EPILOGUE_PITCH + channel;
}

/* The whole block calls this, once every slice has written its accumulators to shared memory. */
INLINE void block_epilogue(const Launch &launch, const BlockTile &block) {
    __syncthreads();
    NO_UNROLL
    for (int i = threadIdx.x; i < block.m * (BLOCK_N / 4); i += BLOCK_THREADS) {
        const int token = (u32)i / (BLOCK_N / 4), channel = (u32)i % (BLOCK_N / 4) * 4;
        float4 sums = *(const float4 *)shared_accumulator(0, token, channel);
        UNROLL
        for (int slice = 1; slice < SLICE_K; slice++)
            sums = add_float4(sums, *(const float4 *)shared_accumulator(slice, token, channel));
        store_sums(launch, block, token, channel, sums);
    }
    finish_partial_tile<BLOCK_N / 4, BLOCK_THREADS>(launch, block, 0, threadIdx.x);
}

/* Each mainloop defines this. */
INLINE void multiply_tile(const Launch &launch, const BlockTile &block);

KERNEL void __launch_bounds__(BLOCK_THREADS, BLOCKS_PER_SM) GEMM(const Launch launch) {
    begin_gemm(launch);
    TileScheduler scheduler = make_tile_scheduler(launch);
    NO_UNROLL
    for (;;) {
        const BlockTile block = take_tile(launch, scheduler);
        multiply_tile(launch, block);
        block_epilogue(launch, block);
        if (!has_more_tiles(launch, scheduler))
            return;
        __syncthreads(); /* the next tile reuses the shared memory */
    }
}
