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

/* With PAIRED_ROWS, an even row and the next take turns, eight codes at a time, in the room that
 * their two records have for codes. This is how far from the first record a column's turn is. */
INLINE i64 paired_place(i64 col) {
    const i64 turn = col / 8 * 16;
    return turn / SPAN_COLS * RECORD_BYTES + turn % SPAN_COLS;
}

/* Stores columns from `col` on of the segment that begins at column `start` of a span. */
INLINE void store_codes(input_row row, i64 start, int col, lane_bytes bytes, record *out) {
    if (PAIRED_ROWS) {
        const i64 odd = row.number % 2;
        AT(lane_bytes, (u8 *)(out - odd) + paired_place(start + col) + 8 * odd + col % 8) = bytes;
    } else if (SPARSE) {
        const lane_bytes negated = -bytes;
        UNROLL
        for (int run = 0; run < LANES; run += RUN_COLS) {
            i8 *eight = out->codes + 2 * start + (col + run) / 8 * 16 + col % 8;
            __builtin_memcpy(eight, (const u8 *)&bytes + run, RUN_COLS);
            __builtin_memcpy(eight + 8, (const u8 *)&negated + run, RUN_COLS);
        }
    } else {
        AT(lane_bytes, out->codes + start + col) = bytes;
    }
}

INLINE void prepare_segment(input_row row, i64 first, vf32 scale, record *out) {
    const i64 start = first % SPAN_COLS;
    vi32 sums = {0};
#if LANES == 4
    ROLLED /* unrolled, it would take as long to compile as the rest of a small kernel */
#else
    UNROLL
#endif
    for (int i = 0; i < SEGMENT_COLS; i += LANES) {
        const vi32 codes = round_to_int8(load_input(row, first + i), scale);
        const lane_bytes bytes = __builtin_convertvector(codes, lane_bytes);
        sums += codes;
        store_codes(row, start, i, bytes, out);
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
