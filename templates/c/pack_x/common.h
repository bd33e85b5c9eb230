/* Reads and quantizes X, for both float.h and int8.h. Each of those defines packed_x_block, which
 * holds one span of one token, and pack_chunk(), which packs CHUNK_K values of a token.
 *
 * Packed X is in the order that the microkernel reads it: [M / MR][span][MR] blocks. */

#define SPAN_K (SPAN_BLOCKS * BLOCK_K)
#define KC_SPANS (KC / SPAN_K)
#define SPAN_QUADS (SPAN_BLOCKS * BLOCK_QUADS)

/* The last span may read on into the next panel, or into the padding after W. X is zero there. */
#define MAX_SPANS ((MAX_K + SPAN_K - 1) / SPAN_K)
#define MAX_PADDED_K (MAX_SPANS * SPAN_K)

INLINE i64 span_count(const struct opscope_shape *shape) {
    return (i64)((u64)(SHAPE_AT(shape)->k + SPAN_K - 1) / SPAN_K);
}

/* A row of X is read in pieces of up to TAIL_K values. If K ends within the last TAIL_K, they are
 * read from a copy that is padded with zeros, so that no load needs an edge case. */
#define TAIL_K (SPAN_K > 4 * LANES ? SPAN_K : 4 * LANES)
#define MAY_HAVE_TAIL (!ALWAYS_MULTIPLE(MAX_K, TAIL_K))

/* How many activations share a scale. */
#define X_SCALE_K (X_BLOCK_K ? X_BLOCK_K : MAX_PADDED_K)

INLINE i64 packed_x_index(const struct opscope_shape *shape, i64 token, i64 span) {
    return (token / MR * span_count(shape) + span) * MR + token % MR;
}

typedef struct {
    const u8 *weights, *values, *tail;
    const struct opscope_shape *shape;
    i64 token;
} x_row;

INLINE i64 start_of_tail(x_row row) {
    return SHAPE(row)->k & -TAIL_K;
}

INLINE x_row x_row_at(const struct opscope_cpu_launch *launch, const struct opscope_shape *shape,
                      i64 token, vu8 tail[TAIL_K / LANES]) {
    const i64 size = size_of_type(INPUT_TYPE);
    const i64 start = row_of_token(launch->input_rows, token) * launch->input_stride;
    const x_row row = {launch->weights, (const u8 *)launch->input + start * size, (const u8 *)tail,
                       shape, token};
    const i64 bytes = GATHERED ? 0 : (SHAPE(row)->k - start_of_tail(row)) * size;
    if (!bytes)
        return row;
    ROLLED
    for (i64 offset = 0; offset < TAIL_K * size; offset += 4 * LANES)
        *tail++ = load_first_bytes(row.values + start_of_tail(row) * size + offset, bytes - offset);
    return row;
}

/* Where the range that begins at `k` ends, if the padded row is cut into ranges of `length`. */
INLINE i64 end_of_range(x_row row, i64 k, i64 length) {
    if (ALWAYS_MULTIPLE(MAX_PADDED_K, length) || SPAN_K % length == 0)
        return k + length;
    return min_i64(k + length, span_count(row.shape) * SPAN_K);
}

INLINE vf32 gather_input(x_row row, i64 k) {
    const u32 *gather_indices = (const u32 *)(row.weights + SHAPE(row)->gather_indices_at);
    vf32 floats = {0};
    lane_halves halves = {0};
    UNROLL
    for (int lane = 0; lane < LANES; lane++) {
        if (MAY_HAVE_TAIL && k + lane >= SHAPE(row)->k)
            continue;
        const u8 *element = row.values + gather_indices[k + lane] * size_of_type(INPUT_TYPE);
        if (INPUT_TYPE == F32)
            floats[lane] = UNALIGNED(float, element);
        else
            halves[lane] = UNALIGNED(u16, element);
    }
    return INPUT_TYPE == F32 ? floats : load_vector(INPUT_TYPE, &halves);
}

/* LANES activations from `offset` on in the piece that begins at `first`. They are gathered and
 * scaled if the format says so, and are zero past K. */
INLINE vf32 load_input(x_row row, i64 first, int offset) {
    const i64 k = first + offset, size = size_of_type(INPUT_TYPE);
    const u8 *piece = MAY_HAVE_TAIL && first >= start_of_tail(row)
                          ? row.tail + (first - start_of_tail(row)) * size
                          : row.values + first * size;
    vf32 values = GATHERED ? gather_input(row, k) : load_vector(INPUT_TYPE, piece + offset * size);
    if (COLUMN_SCALED)
        values *= load_partial(F32, row.weights + SHAPE(row)->column_scales_at, k, SHAPE(row)->k);
    return values;
}

/* X is read twice, for its scales and then for its codes. The second reading prefetches for the
 * first, and runs on into the next token where rows are dense. */
#define INPUT_BYTES_AHEAD 4096

INLINE void prefetch_input(x_row row, i64 k, int count) {
    const i64 size = size_of_type(INPUT_TYPE), bytes = GATHERED ? 0 : count * size;
    UNROLL
    for (int offset = 0; offset < bytes; offset += LINE_BYTES)
        __builtin_prefetch(row.values + k * size + INPUT_BYTES_AHEAD + offset);
}

/* A block that holds a NaN or an infinity has an amax of NaN. */
INLINE vf32 amax_from_bits(vi32 amax) {
    return (vf32)(amax | (amax >= 0x7f800000));
}

/* Adding this to a float below 2^22 rounds it to the nearest even integer, which the sum's low
 * bits then hold. */
#define MAGIC_BIAS 0x1.8p23f

INLINE vi32 round_and_clamp(vf32 values, i32 low, i32 high) {
    const vi32 rounded = (vi32)((vu32)(values + MAGIC_BIAS) - (vu32)splat(MAGIC_BIAS));
    return max_ints(min_ints(rounded, splat_int(high)), splat_int(low));
}
