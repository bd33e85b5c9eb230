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

/* Whether X can be read without an edge case. A dense block can be shorter than a vector. */
#define K_IS_WHOLE_VECTORS (ALWAYS_MULTIPLE(MAX_K, SPAN_K) && MAX_K % LANES == 0)

/* How many activations share a scale. */
#define X_SCALE_K (X_BLOCK_K ? X_BLOCK_K : MAX_PADDED_K)

INLINE i64 packed_x_index(const struct opscope_shape *shape, i64 token, i64 span) {
    return (token / MR * span_count(shape) + span) * MR + token % MR;
}

typedef struct {
    const u8 *weights, *values;
    const struct opscope_shape *shape;
    i64 token;
} x_row;

INLINE x_row x_row_at(const struct opscope_cpu_launch *launch, const struct opscope_shape *shape,
                      i64 token) {
    const i64 start = row_of_token(launch->input_rows, token) * launch->input_stride;
    return (x_row){launch->weights, (const u8 *)launch->input + start * size_of_type(INPUT_TYPE),
                   shape, token};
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
        if (!K_IS_WHOLE_VECTORS && k + lane >= SHAPE(row)->k)
            continue;
        const u8 *element = row.values + gather_indices[k + lane] * size_of_type(INPUT_TYPE);
        if (INPUT_TYPE == F32)
            floats[lane] = UNALIGNED(float, element);
        else
            halves[lane] = UNALIGNED(u16, element);
    }
    return INPUT_TYPE == F32 ? floats : load_vector(INPUT_TYPE, &halves);
}

/* LANES activations from `k` on, gathered and scaled if the format says so. Past K they are zero.
 */
INLINE vf32 load_input(x_row row, i64 k) {
    vf32 values;
    if (GATHERED)
        values = gather_input(row, k);
    else if (K_IS_WHOLE_VECTORS)
        values = load_vector(INPUT_TYPE, row.values + k * size_of_type(INPUT_TYPE));
    else
        values = load_partial(INPUT_TYPE, row.values, k, SHAPE(row)->k);
    if (COLUMN_SCALED)
        values *= load_partial(F32, row.weights + SHAPE(row)->column_scales_at, k, SHAPE(row)->k);
    return values;
}

/* The bits of each lane's largest magnitude (amax). */
INLINE vi32 lane_amax(x_row row, i64 first, i64 last) {
    vi32 amax = {0};
    for (i64 k = first; k < last; k += LANES)
        amax = max_ints(amax, magnitude_bits(load_input(row, k)));
    return amax;
}

/* A block that holds a NaN or an infinity has an amax of NaN. */
INLINE vf32 amax_from_bits(vi32 amax) {
    return (vf32)(amax | (amax >= 0x7f800000));
}

/* Adding this to a float below 2^22 rounds it to the nearest even integer, which the sum's low
 * bits then hold. */
#define MAGIC_BIAS 0x1.8p23f

/* Zero where the scale is zero or NaN. Only a subnormal scale is coarse enough to need the clamp.
 */
INLINE vi32 quantize_to_int8(vf32 values, vf32 scale) {
    const vi32 rounded = (vi32)((vu32)(values / scale + MAGIC_BIAS) - (vu32)splat(MAGIC_BIAS));
    return max_ints(min_ints(rounded, splat_int(127)), splat_int(-127)) & (scale > 0);
}
