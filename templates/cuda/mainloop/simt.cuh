/* The mainloop on CUDA cores (SIMT), in f32. It serves as the GEMV for small M, and wherever no
 * tensor-core instruction applies.
 *
 * Each warp is one slice of sliced-K: it takes every SLICE_K-th k-tile, for all BLOCK_N channels.
 * Codes go straight from global memory to the registers of the lanes that own them. X is widened to
 * f32 once, into the warp's own part of shared memory, so it may have any alignment. */

constexpr int STEP_K = SPARSE ? 32 : 16;
constexpr int SCALE_BLOCK_K = GROUP_K ? GROUP_K : BLOCK_K;
static_assert(SHARED_LUT_BYTES + SLICE_K * BLOCK_M * BLOCK_K * sizeof(float) <= SHARED_BYTES,
              "no room for X");

/* One lane's, for channels g and g + 8. */
struct Accumulators {
    float values[2][BLOCK_M];
};

INLINE void stage_x(const Launch &launch, const BlockTile &block, int k_tile, float *shared_x) {
    UNROLL
    for (int token = 0; token < BLOCK_M; token++) {
        const i64 start = (block.first_token + token) * launch.input_stride;
        UNROLL
        for (int i = lane_id(); i < BLOCK_K + lane_id(); i += 32) {
            const int k = k_tile * BLOCK_K + i;
            const bool in_bounds = token < block.m && k < launch.k;
            shared_x[token * BLOCK_K + i] =
                in_bounds ? load_as_float(PACKED_X_TYPE, launch.input, start + k) : 0;
        }
    }
}

/* Where a pair's two codes lie along K, from the start of the k-tile. */
INLINE int2 k_indices_of(const Codes &codes, int pair) {
    const int step = pair / 4, n_half = n_half_of(pair), k_half = k_half_of(pair),
              t = lane_id() % 4;
    if (!SPARSE)
        return {16 * step + 8 * k_half + 2 * t, 16 * step + 8 * k_half + 2 * t + 1};
    const u32 word =
        __shfl_sync(FULL_MASK, metadata_word(codes, step / 2), 2 * (step % 2) + k_half, 4);
    const int nibble = word >> (16 * n_half + 4 * t), group_start = 32 * step + 16 * k_half + 4 * t;
    return {group_start + (nibble & 3), group_start + (nibble >> 2 & 3)};
}

INLINE void multiply_pair(const WeightTile &w_tile, int pair, const float *shared_x,
                          Accumulators &sums, Accumulators &x_sums) {
    const float2 weights = dequantize_f32(w_tile, pair);
    const int2 k_indices = k_indices_of(w_tile.codes, pair);
    const int n_half = n_half_of(pair);
    UNROLL
    for (int token = 0; token < BLOCK_M; token++, shared_x += BLOCK_K) {
        const float2 x = SPARSE ? float2{shared_x[k_indices.x], shared_x[k_indices.y]}
                                : *(const float2 *)(shared_x + k_indices.x);
        sums.values[n_half][token] =
            fmaf(weights.y, x.y, fmaf(weights.x, x.x, sums.values[n_half][token]));
        x_sums.values[n_half][token] += x.x + x.y;
    }
}

INLINE void multiply_scale_block(const WeightTile &w_tile, int k, const float *shared_x,
                                 Accumulators &accumulators) {
    Accumulators partial = {}, x_sums = {};
    UNROLL
    for (int first_k = k; first_k < k + SCALE_BLOCK_K; first_k += STEP_K / 2) {
        const int step = first_k / STEP_K, k_half = first_k / (STEP_K / 2) % 2;
        UNROLL
        for (int n_half = 0; n_half < 2; n_half++)
            multiply_pair(w_tile, 4 * step + 2 * k_half + n_half, shared_x,
                          SCALES_IN_MAINLOOP ? partial : accumulators, x_sums);
    }
    UNROLL
    for (int i = 0; SCALES_IN_MAINLOOP && i < 2 * BLOCK_M; i++) {
        const int n_half = i % 2, token = i / 2;
        float &accumulator = accumulators.values[n_half][token];
        accumulator =
            fmaf(w_tile.scaling.scales[n_half], partial.values[n_half][token], accumulator);
        if (OFFSETS == FLOAT_OFFSETS)
            accumulator =
                fmaf(w_tile.scaling.offsets[n_half], x_sums.values[n_half][token], accumulator);
    }
}

/* A channel's four lanes hold sums over different k, so they are added first. */
INLINE void accumulators_to_shared(const Launch &launch, const BlockTile &block, int n_frag,
                                   const Scaling &channel_scaling,
                                   const Accumulators &accumulators) {
    UNROLL
    for (int n_half = 0; n_half < 2; n_half++) {
        const float factor =
            epilogue_scale(launch, block.first_n_frag + n_frag, channel_scaling, n_half);
        UNROLL
        for (int token = 0; token < BLOCK_M; token++) {
            float sum = accumulators.values[n_half][token];
            sum += __shfl_xor_sync(FULL_MASK, sum, 1);
            sum += __shfl_xor_sync(FULL_MASK, sum, 2);
            if (lane_id() % 4 == 0)
                *shared_accumulator(threadIdx.x / 32, token,
                                    16 * n_frag + 8 * n_half + lane_id() / 4) = sum * factor;
        }
    }
}

INLINE void multiply_tile(const Launch &launch, const BlockTile &block) {
    const int slice = threadIdx.x / 32, n_frags = n_frag_count(launch);
    float *shared_x = (float *)(shared_memory + SHARED_LUT_BYTES) + slice * BLOCK_M * BLOCK_K;
    Scaling channel_scalings[BLOCK_N_FRAGS];
    UNROLL
    for (int i = 0; i < BLOCK_N_FRAGS; i++)
        channel_scalings[i] = load_channel_scaling(launch, block.first_n_frag + i);
    fill_shared_lut(launch, block.first_n_frag);
    if (SHARED_LUT_BYTES)
        __syncthreads();

    /* The mainloop. */
    Accumulators accumulators[BLOCK_N_FRAGS] = {};
    NO_UNROLL
    for (int k_tile = block.first_k_tile + slice; k_tile < block.end_k_tile; k_tile += SLICE_K) {
        const u8 *w_tiles[BLOCK_N_FRAGS];
        Codes codes[BLOCK_N_FRAGS];
        UNROLL
        for (int i = 0; i < BLOCK_N_FRAGS; i++) {
            w_tiles[i] =
                launch.weights +
                ((i64)k_tile * n_frags + min(block.first_n_frag + i, n_frags - 1)) * W_TILE_BYTES;
            codes[i] = load_codes(w_tiles[i]);
        }
        stage_x(launch, block, k_tile, shared_x);
        __syncwarp();
        UNROLL
        for (int k = 0; k < BLOCK_K; k += SCALE_BLOCK_K) {
            UNROLL
            for (int i = 0; i < BLOCK_N_FRAGS; i++)
                multiply_scale_block({launch, block.first_n_frag + i, i, codes[i],
                                      load_scaling_at(w_tiles[i], k, channel_scalings[i])},
                                     k, shared_x, accumulators[i]);
        }
        __syncwarp();
    }

    __syncthreads(); /* the epilogue reuses the shared memory of X and the LUT */
    UNROLL
    for (int i = 0; i < BLOCK_N_FRAGS; i++)
        accumulators_to_shared(launch, block, i, channel_scalings[i], accumulators[i]);
}
