/* From sums to Y.
 *
 * A block's warps form TEAMS teams, each with its own slabs of K. They leave their sums in shared
 * memory, as [team][token][row], to be added in the teams' order and stored a token at a time. */

constexpr int BLOCK_ROWS = 16 * BLOCK_TILES;

/* The gap puts tokens 2 t of a fragment eight banks apart. */
constexpr int SUMS_PITCH = BLOCK_ROWS + 4;
static_assert(TEAMS * BLOCK_TOKENS * SUMS_PITCH * sizeof(float) <= SHARED_BYTES,
              "no room for the sums");

INLINE float *shared_sum(int team, int token, int row) {
    return (float *)shared_memory + (team * BLOCK_TOKENS + token) * SUMS_PITCH + row;
}

INLINE float4 add_four(float4 a, float4 b) {
    return {a.x + b.x, a.y + b.y, a.z + b.z, a.w + b.w};
}

/* What remains to be applied to the sums of row g + 8 half. */
INLINE float last_factor(const Launch &launch, int tile, const Scaling &of_row, int half) {
    const float unit = value_unit(launch, 16 * tile + 8 * half + lane() / 4);
    return SCALES_AS_IT_GOES ? unit : unit * of_row.scales[half];
}

/* Adds what the call asks for to four rows of a token, and stores those that exist. */
INLINE void finish_four(int type, const Launch &launch, i64 token, int row, float4 sums) {
    u8 *out = launch.output + (token * launch.output_stride + row) * size_of(type);
    const int count = launch.rows - row;
    float values[4] = {sums.x, sums.y, sums.z, sums.w};
    if (launch.addend || launch.bias || launch.accumulate) {
        UNROLL
        for (int i = 0; i < 4; i++) {
            if (i < count && launch.addend)
                values[i] += launch.addend[token * launch.rows + row + i];
            if (i < count && launch.bias)
                values[i] += launch.bias[row + i];
            if (i < count && launch.accumulate)
                values[i] += load_as_float(type, out, i);
        }
    }
    if (count < 4 || !is_aligned(out, 4 * size_of(type))) {
        UNROLL
        for (int i = 0; i < 4; i++)
            if (i < count)
                store_float(type, out, i, values[i]);
    } else if (type == F32) {
        *(float4 *)out = {values[0], values[1], values[2], values[3]};
    } else {
        *(uint2 *)out = {pair_of(type, values[0], values[1]), pair_of(type, values[2], values[3])};
    }
}

/* When blocks split K, each leaves f32 sums for REDUCE, as [token][split][row]. */
INLINE float4 *split_sums(const u8 *workspace, i64 token_start, const Launch &launch, int split,
                          int row) {
    return (float4 *)((float *)workspace + token_start + (i64)split * round_up(launch.rows, 4) +
                      row);
}

/* For the whole block, once every team has left its sums. */
INLINE void store_block(const Launch &launch, const Task &task) {
    __syncthreads();
    ROLLED
    for (int i = threadIdx.x; i < task.tokens * (BLOCK_ROWS / 4); i += BLOCK_THREADS) {
        const int token = (u32)i / (BLOCK_ROWS / 4), place = (u32)i % (BLOCK_ROWS / 4) * 4;
        const int row = 16 * task.first_tile + place;
        if (row >= launch.rows)
            continue;
        float4 sums = *(const float4 *)shared_sum(0, token, place);
        UNROLL
        for (int team = 1; team < TEAMS; team++)
            sums = add_four(sums, *(const float4 *)shared_sum(team, token, place));
        const i64 in_call = task.first_token + token;
        if (SPLITS_K)
            *split_sums(launch.output, in_call * launch.output_stride, launch, task.split, row) =
                sums;
        else
            finish_four(OUTPUT_TYPE, launch, in_call, row, sums);
    }
}
