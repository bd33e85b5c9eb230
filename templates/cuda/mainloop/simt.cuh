/* MULTIPLY on CUDA cores, in f32, for few tokens or where there is no matrix instruction.
 *
 * Each team is one warp, which takes every TEAMS-th slab of all the block's tiles. Codes go
 * straight from global memory to the lanes that own them. X is widened once into the warp's own
 * part of shared memory, so it may have any alignment. */

constexpr int STEP_COLS = SPARSE ? 32 : 16;
constexpr int SEGMENT_COLS = GROUP_COLS ? GROUP_COLS : SLAB_COLS;
static_assert(TABLE_BYTES + TEAMS * BLOCK_TOKENS * SLAB_COLS * sizeof(float) <= SHARED_BYTES,
              "no room for X");

/* Of one lane, for its rows g and g + 8. */
struct Sums {
    float of[2][BLOCK_TOKENS];
};

INLINE void stage_input(const Launch &launch, const Task &task, int slab, float *staged) {
    UNROLL
    for (int token = 0; token < BLOCK_TOKENS; token++) {
        const i64 start = (task.first_token + token) * launch.input_stride;
        UNROLL
        for (int i = lane(); i < SLAB_COLS + lane(); i += 32) {
            const int col = slab * SLAB_COLS + i;
            const bool exists = token < task.tokens && col < launch.cols;
            staged[token * SLAB_COLS + i] =
                exists ? load_as_float(INPUT_TYPE, launch.input, start + col) : 0;
        }
    }
}

/* The columns of the slab that a pair's two codes are in. */
INLINE int2 columns_of(const Codes &codes, int pair) {
    const int step = pair / 4, half = half_of(pair), upper = upper_of(pair), t = lane() % 4;
    if (!SPARSE)
        return {16 * step + 8 * upper + 2 * t, 16 * step + 8 * upper + 2 * t + 1};
    const u32 word =
        __shfl_sync(ALL_LANES, metadata_word(codes, step / 2), 2 * (step % 2) + upper, 4);
    const int nibble = word >> (16 * half + 4 * t), four = 32 * step + 16 * upper + 4 * t;
    return {four + (nibble & 3), four + (nibble >> 2 & 3)};
}

INLINE void multiply_pair(const Tile &tile, int pair, const float *staged, Sums &sums,
                          Sums &inputs) {
    const float2 weights = decode_floats(tile, pair);
    const int2 columns = columns_of(tile.codes, pair);
    const int half = half_of(pair);
    UNROLL
    for (int token = 0; token < BLOCK_TOKENS; token++, staged += SLAB_COLS) {
        const float2 x = SPARSE ? float2{staged[columns.x], staged[columns.y]}
                                : *(const float2 *)(staged + columns.x);
        sums.of[half][token] = fmaf(weights.y, x.y, fmaf(weights.x, x.x, sums.of[half][token]));
        inputs.of[half][token] += x.x + x.y;
    }
}

INLINE void multiply_segment(const Tile &tile, int col, const float *staged, Sums &totals) {
    Sums partial = {}, inputs = {};
    UNROLL
    for (int part = col; part < col + SEGMENT_COLS; part += STEP_COLS / 2) {
        const int step = part / STEP_COLS, upper = part / (STEP_COLS / 2) % 2;
        UNROLL
        for (int half = 0; half < 2; half++)
            multiply_pair(tile, 4 * step + 2 * upper + half, staged,
                          SCALES_AS_IT_GOES ? partial : totals, inputs);
    }
    UNROLL
    for (int i = 0; SCALES_AS_IT_GOES && i < 2 * BLOCK_TOKENS; i++) {
        const int half = i % 2, token = i / 2;
        float &total = totals.of[half][token];
        total = fmaf(tile.scaling.scales[half], partial.of[half][token], total);
        if (OFFSETS == FLOAT_OFFSETS)
            total = fmaf(tile.scaling.offsets[half], inputs.of[half][token], total);
    }
}

/* The four lanes of a row hold different columns of it. */
INLINE void leave_sums(const Launch &launch, const Task &task, int tile, const Scaling &of_row,
                       const Sums &totals) {
    UNROLL
    for (int half = 0; half < 2; half++) {
        const float factor = last_factor(launch, task.first_tile + tile, of_row, half);
        UNROLL
        for (int token = 0; token < BLOCK_TOKENS; token++) {
            float sum = totals.of[half][token];
            sum += __shfl_xor_sync(ALL_LANES, sum, 1);
            sum += __shfl_xor_sync(ALL_LANES, sum, 2);
            if (lane() % 4 == 0)
                *shared_sum(threadIdx.x / 32, token, 16 * tile + 8 * half + lane() / 4) =
                    sum * factor;
        }
    }
}

KERNEL void __launch_bounds__(BLOCK_THREADS) MULTIPLY(const Launch launch) {
    const Task task = task_of_block(launch);
    const int team = threadIdx.x / 32, tiles = tile_count(launch);
    float *staged = (float *)(shared_memory + TABLE_BYTES) + team * BLOCK_TOKENS * SLAB_COLS;
    Scaling of_rows[BLOCK_TILES];
    UNROLL
    for (int i = 0; i < BLOCK_TILES; i++)
        of_rows[i] = row_scaling(launch, task.first_tile + i);
    fill_table(launch, task.first_tile);
    if (TABLE_BYTES)
        __syncthreads();

    Sums totals[BLOCK_TILES] = {};
    ROLLED
    for (int slab = task.first_slab + team; slab < task.end_slab; slab += TEAMS) {
        const u8 *slabs[BLOCK_TILES];
        Codes codes[BLOCK_TILES];
        UNROLL
        for (int i = 0; i < BLOCK_TILES; i++) {
            slabs[i] = launch.weights +
                       ((i64)slab * tiles + min(task.first_tile + i, tiles - 1)) * SLAB_BYTES;
            codes[i] = load_codes(slabs[i]);
        }
        stage_input(launch, task, slab, staged);
        __syncwarp();
        UNROLL
        for (int col = 0; col < SLAB_COLS; col += SEGMENT_COLS) {
            UNROLL
            for (int i = 0; i < BLOCK_TILES; i++)
                multiply_segment({launch, task.first_tile + i, i, codes[i],
                                  scaling_at(slabs[i], col, of_rows[i])},
                                 col, staged, totals[i]);
        }
        __syncwarp();
    }

    __syncthreads(); /* the sums take the place of X and the table */
    UNROLL
    for (int i = 0; i < BLOCK_TILES; i++)
        leave_sums(launch, task, i, of_rows[i], totals[i]);
    store_block(launch, task);
}
