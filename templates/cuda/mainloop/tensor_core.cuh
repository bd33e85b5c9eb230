/* MULTIPLY on tensor cores. W is the A operand, 16 rows at a time, and X is B, an octet of 8 tokens
 * at a time. A warp holds the sums of WARP_TILES tiles by WARP_OCTETS octets.
 *
 * Weights enter the instruction unscaled, so that they stay exact. The columns over which no scale
 * changes are a segment: its sums start from nothing, and are scaled in f32 as they join the total.
 */

constexpr int WARPS_DOWN = BLOCK_TILES / WARP_TILES;

constexpr bool SEGMENTED = SCALES_AS_IT_GOES || X_BLOCK_K || size_of(INPUT_TYPE) == 1;
constexpr int SEGMENT_COLS =
    least(SLAB_COLS, least(GROUP_COLS ? GROUP_COLS : SLAB_COLS, X_BLOCK_K ? X_BLOCK_K : SLAB_COLS));

/* The weights of a sweep are decoded together, and then meet each octet in turn. It is made of
 * whole segments, and of whole loads of 64 bytes a token. */
constexpr int LOAD_COLS = 64 / size_of(INPUT_TYPE);
constexpr int SWEEP_COLS = most(LOAD_COLS, SEGMENTED ? SEGMENT_COLS : 0);
constexpr int SWEEP_STEPS = SWEEP_COLS / STEP_COLS;
constexpr int SWEEP_SEGMENTS = most(SWEEP_COLS / SEGMENT_COLS, 1);
constexpr int SEGMENT_STEPS = SWEEP_STEPS / SWEEP_SEGMENTS;
constexpr int STEP_WORDS = 4 * STEP_COLS / LOAD_COLS; /* of X */

struct Warp {
    int first_tile, first_token; /* among the block's */
    u32 slabs;                   /* its first in stage 0 */
    u32 matrix_rows[2];          /* this lane's, for the two halves of 128 bytes of X */
    Scaling of_rows[WARP_TILES];
    Partial blank;
    float totals[WARP_TILES][WARP_OCTETS][4];
};

struct Sweep {
    Operand operands[SWEEP_STEPS];
    Scaling scalings[SWEEP_SEGMENTS];
};

struct Octet {
    u32 words[INPUT_TERMS][SWEEP_STEPS * STEP_WORDS];
    float scales[SWEEP_SEGMENTS][2]; /* of tokens 2 t and 2 t + 1 */
};

/* A block of fewer than 8 tokens repeats them to fill its octet. */
INLINE int token_of(const Warp &warp, int octet, u32 place) {
    return warp.first_token + 8 * octet + place % least(BLOCK_TOKENS, 8);
}

INLINE Warp place_warp(const Launch &launch, const Task &task) {
    const u32 in_team = place_in_team() / 32;
    Warp warp = {};
    warp.first_tile = in_team % WARPS_DOWN * WARP_TILES;
    warp.first_token = BLOCK_TOKENS > 8 * WARP_OCTETS ? in_team / WARPS_DOWN * 8 * WARP_OCTETS : 0;
    warp.slabs = kept(ring_of_team() + SLABS_AT + warp.first_tile * SLAB_BYTES);
    UNROLL
    for (int i = 0; i < 2; i++)
        warp.matrix_rows[i] =
            kept(ring_of_team() + swizzled(token_of(warp, 0, lane()), 4 * i + lane() / 8));
    UNROLL
    for (int i = 0; i < WARP_TILES; i++)
        warp.of_rows[i] = row_scaling(launch, task.first_tile + warp.first_tile + i);
    warp.blank = new_partial();
    return warp;
}

INLINE Octet load_octet(const Warp &warp, int stage, int octet, int col) {
    Octet out;
    UNROLL
    for (int load = 0; load < SWEEP_COLS / LOAD_COLS; load++) {

        const int number = col / LOAD_COLS + load;
        const u32 row =
            warp.matrix_rows[number % 2] + stage + octet * 8 * TOKEN_BYTES + number / 2 * 128;
        UNROLL
        for (int term = 0; term < INPUT_TERMS; term++)
            load_matrices(row + term * TERM_BYTES, out.words[term] + 4 * load);
    }
    UNROLL
    for (int i = 0; i < 2; i++) {
        const u8 *scales = shared_pointer(ring_of_team() + stage) + INPUT_SCALES_AT +
                           token_of(warp, octet, lane() % 4 * 2 + i) * TOKEN_SCALE_BYTES;
        UNROLL
        for (int segment = 0; segment < SWEEP_SEGMENTS; segment++)
            out.scales[segment][i] =
                X_BLOCK_K ? ((const float *)scales)[(col + segment * SEGMENT_COLS) / 32] : 1;
    }
    return out;
}

INLINE Sweep decode_sweep(Tile tile, const u8 *slab, int col) {
    Sweep sweep;
    UNROLL
    for (int segment = 0; segment < SWEEP_SEGMENTS; segment++) {
        tile.scaling = sweep.scalings[segment] =
            scaling_at(slab, col + segment * SEGMENT_COLS, tile.scaling);
        UNROLL
        for (int step = segment * SEGMENT_STEPS; step < (segment + 1) * SEGMENT_STEPS; step++)
            sweep.operands[step] = decode_step(tile, col / STEP_COLS + step);
    }
    return sweep;
}

INLINE void add_segment(float totals[4], const Partial &partial, const Scaling &scaling,
                        const float input_scales[2]) {
    UNROLL
    for (int i = 0; i < 4; i++) {
        const int half = i / 2;
        float sum = scaled_sum(partial, i, SCALES_AS_IT_GOES ? scaling.scales[half] : 1,
                               scaling.zeros[half]);
        if (OFFSETS == FLOAT_OFFSETS)
            sum += scaling.offsets[half] * input_total(partial, i);
        totals[i] += sum * input_scales[i % 2];
    }
}

INLINE void multiply_sweep(float totals[4], const Partial &blank, const Sweep &sweep,
                           const Octet &octet, int col) {
    UNROLL
    for (int segment = 0; segment < SWEEP_SEGMENTS; segment++) {
        Partial partial = blank;
        if (!SEGMENTED)
            memcpy(partial.sums, totals, sizeof partial.sums);
        UNROLL
        for (int step = segment * SEGMENT_STEPS; step < (segment + 1) * SEGMENT_STEPS; step++) {
            UNROLL
            for (int term = 0; term < INPUT_TERMS; term++)
                multiply_step(partial, sweep.operands[step], octet.words[term] + step * STEP_WORDS,
                              term, col / STEP_COLS + step);
        }

        if (SEGMENTED)
            add_segment(totals, partial, sweep.scalings[segment], octet.scales[segment]);
        else
            memcpy(totals, partial.sums, sizeof partial.sums);
    }
}

/* ptxas starts all the decoding and products that it can before it finishes any, and a large tile
 * then spills. So a slab is cut into stretches that keep about 96 registers of X and of sums in
 * flight. */
constexpr bool IS_CROWDED = WARP_TILES * WARP_OCTETS >= (SEGMENTED ? 16 : 32);
constexpr int SEGMENT_REGISTERS = 4 * (WARP_TILES + (OFFSETS == FLOAT_OFFSETS));
constexpr int OCTET_REGISTERS =
    INPUT_TERMS * SWEEP_STEPS * STEP_WORDS + (SEGMENTED ? SEGMENT_REGISTERS * SWEEP_SEGMENTS : 0);
constexpr int OCTETS_IN_FLIGHT = OCTET_REGISTERS <= 12 ? 8 : OCTET_REGISTERS <= 24 ? 4 : 2;

INLINE void settle(Warp &warp, int stage, int number) {
    UNROLL
    for (int i = 0; i < WARP_TILES * WARP_OCTETS * 4; i++)
        pin(warp.totals[i / 4 / WARP_OCTETS][i / 4 % WARP_OCTETS][i % 4]);
    end_stretch(stage, number);
}

INLINE void multiply_slab(const Launch &launch, const Task &task, Warp &warp, int stage) {
    const u8 *slabs = shared_pointer(warp.slabs + stage);
    Codes codes[WARP_TILES];
    UNROLL
    for (int i = 0; i < WARP_TILES; i++)
        codes[i] = load_codes(warp.slabs + stage + i * SLAB_BYTES);
    UNROLL
    for (int col = 0; col < SLAB_COLS; col += SWEEP_COLS) {
        Sweep sweeps[WARP_TILES];
        UNROLL
        for (int i = 0, tile = warp.first_tile; i < WARP_TILES; i++, tile++)
            sweeps[i] =
                decode_sweep({launch, task.first_tile + tile, tile, codes[i], warp.of_rows[i]},
                             slabs + i * SLAB_BYTES, col);
        UNROLL
        for (int j = 0; j < WARP_OCTETS; j++) {
            const Octet octet = load_octet(warp, stage, j, col);
            UNROLL
            for (int i = 0; i < WARP_TILES; i++)
                multiply_sweep(warp.totals[i][j], warp.blank, sweeps[i], octet, col);
            const bool is_last = j + 1 == WARP_OCTETS && col + SWEEP_COLS == SLAB_COLS;
            if (IS_CROWDED && (j + 1) % OCTETS_IN_FLIGHT == 0 && !is_last)
                settle(warp, stage, col + j);
        }
    }
}

/* The scale of a token that has just one. */
INLINE float token_scale(const Launch &launch, const Task &task, int token) {
    if (!X_QUANTIZATION || X_BLOCK_K)
        return 1;
    const i64 start = (task.first_token + min(token, task.tokens - 1)) * launch.input_stride;
    return *(const float *)(launch.input + start * size_of(INPUT_TYPE) + input_scales_at(launch));
}

INLINE void leave_sums(const Launch &launch, const Task &task, const Warp &warp) {
    UNROLL
    for (int i = 0; i < 2 * WARP_TILES; i++) {
        const int tile = i / 2, half = i % 2, row = 16 * warp.first_tile + 8 * i + lane() / 4;
        const float factor =
            last_factor(launch, task.first_tile + warp.first_tile + tile, warp.of_rows[tile], half);
        UNROLL
        for (int j = 0; j < 2 * WARP_OCTETS; j++) {
            const int token = warp.first_token + j / 2 * 8 + lane() % 4 * 2 + j % 2;
            if (BLOCK_TOKENS >= 8 || token < BLOCK_TOKENS)
                *shared_sum(team_of_thread(), token, row) =
                    warp.totals[tile][j / 2][2 * half + j % 2] * factor *
                    token_scale(launch, task, token);
        }
    }
}

KERNEL void __launch_bounds__(BLOCK_THREADS, 1) MULTIPLY(const Launch launch) {
    const Task task = task_of_block(launch);
    Stream stream = open_stream(launch, task);
    ROLLED
    for (int round = 0; round < STAGES - 1; round++)
        fetch(launch, task, stream, round, round * STAGE_BYTES);
    Warp warp = place_warp(launch, task);
    fill_table(launch, task.first_tile);
    if (TABLE_BYTES)
        __syncthreads();

    /* One barrier says both that a stage has arrived, and that the one before is free to refill. */
    int current = 0, previous = RING_BYTES - STAGE_BYTES;
    ROLLED
    for (int ahead = STAGES - 1; ahead < round_count(task) + STAGES - 1; ahead++) {
        await_copies<STAGES - 2>();
        team_barrier();
        fetch(launch, task, stream, ahead, previous);
        multiply_slab(launch, task, warp, current);
        previous = current;
        current = current == RING_BYTES - STAGE_BYTES ? 0 : current + STAGE_BYTES;
    }

    await_copies<0>();
    __syncthreads(); /* the sums take the stages' place */
    leave_sums(launch, task, warp);
    store_block(launch, task);
}
