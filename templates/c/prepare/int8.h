/* Prepares X as int8 codes. A segment is a run of columns over which neither X's scale nor W's
 * changes, so that its products can be summed as integers. */

#define SPAN_SEGMENTS (SPAN_COLS / SEGMENT_COLS)

/* Where every row has the same zero, the sum is stored ready to add. */
#define X_SUM_FACTOR (OFFSETS ? 1 : OPERAND_BIAS)

typedef struct {
    /* For 2:4, each eight codes are followed by their negations. */
    i8 codes[SPAN_COLS << SPARSE];
    struct {
        float scale;
        i32 sum; /* of the codes, times X_SUM_FACTOR */
    } segments[SPAN_SEGMENTS];
} record;

/* The codes that a quad of weights meets, in every lane. */
INLINE vi8 load_x(const record *x, int quad) {
    if (SPARSE)
        return (vi8)splat_16_bytes(x->codes + 16 * quad);
    return (vi8)splat_int(AT(i32, x->codes + 4 * quad));
}

INLINE void prepare_segment(input_row row, i64 first, vf32 scale, record *out) {
    const i64 start = first % SPAN_COLS;
    vi32 sums = {0};
    UNROLL
    for (int i = 0; i < SEGMENT_COLS; i += LANES) {
        const vi32 codes = round_to_int8(load_input(row, first + i), scale);
        const lane_bytes bytes = __builtin_convertvector(codes, lane_bytes);
        sums += codes;
        if (SPARSE) {
            _Static_assert(8 % LANES == 0, "a vector must lie within one run of eight codes");
            i8 *eight = out->codes + 2 * start + i / 8 * 16 + i % 8;
            AT(lane_bytes, eight) = bytes;
            AT(lane_bytes, eight + 8) = -bytes;
        } else {
            AT(lane_bytes, out->codes + start + i) = bytes;
        }
    }
    UNROLL
    for (int distance = LANES / 2; distance > 0; distance /= 2)
        sums += swap_lanes(sums, distance);
    out->segments[start / SEGMENT_COLS].scale = scale[0];
    out->segments[start / SEGMENT_COLS].sum = sums[0] * X_SUM_FACTOR;
}

/* `out` is the row's first record. */
INLINE void prepare_block(input_row row, i64 first, i64 last, record *out) {
    const vf32 scale = block_peak(row, first, last) / 127;
    ROLLED
    for (i64 col = first; col < last; col += SEGMENT_COLS)
        prepare_segment(row, col, scale, out + col / SPAN_COLS * TILE_ROWS);
}
