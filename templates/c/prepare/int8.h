/* Prepares X as int8 codes. A segment is a run of columns over which neither X's scale nor W's
 * changes, so that its products can be summed as integers. */

#define SPAN_SEGMENTS (SPAN_COLS / SEGMENT_COLS)

typedef struct {
    /* For 2:4, each eight codes are followed by their negations. With FLIPS, all the magnitudes
     * are followed by all the signs, as masks. */
    i8 codes[SPAN_COLS << (SPARSE || FLIPS)];
    struct {
        float scale;
        i32 start; /* of each sum of products, which takes out the operands' bias and flips */
#if OFFSETS
        i32 sum; /* of the codes */
#endif
    } segments[SPAN_SEGMENTS];
} record;

/* The codes that a quad of weights meets, in every lane. */
INLINE vi8 load_x(const record *x, int quad) {
    if (SPARSE)
        return (vi8)splat_16_bytes(x->codes + 16 * quad);
    return (vi8)splat_int(AT(i32, x->codes + 4 * quad));
}

INLINE vu8 load_flips(const record *x, int quad) {
    return (vu8)load_x(x, SPAN_QUADS + quad);
}

/* With PAIRED_ROWS, an even row and the next take turns, eight codes at a time, in the room that
 * their two records have for codes. This is how far from the first record a column's turn is. */
INLINE i64 paired_place(i64 col) {
    const i64 turn = col / 8 * 16;
    return turn / SPAN_COLS * RECORD_BYTES + turn % SPAN_COLS;
}

/* Codes are narrowed several vectors at a time, since a shuffle packs two as cheaply as one. */
#define BUNDLE_COLS (SEGMENT_COLS < 4 * LANES ? SEGMENT_COLS : 4 * LANES)
typedef i32 bundle_words VECTOR(4 * BUNDLE_COLS);
typedef i8 bundle VECTOR(BUNDLE_COLS);

/* Stores the codes from column `col` of a span on. */
INLINE void store_codes(input_row row, i64 col, bundle codes, record *out) {
    const bundle flips = codes < 0, negated = -codes;
    if (FLIPS) {
        AT(bundle, out->codes + col) = (codes ^ flips) - flips;
        AT(bundle, out->codes + SPAN_COLS + col) = flips;
    } else if (PAIRED_ROWS || SPARSE) {
        const i64 odd = row.number % 2;
        UNROLL
        for (int i = 0; i < BUNDLE_COLS; i += 8) {
            i8 *eight = SPARSE ? out->codes + 2 * (col + i)
                               : (i8 *)(out - odd) + paired_place(col + i) + 8 * odd;
            __builtin_memcpy(eight, (const i8 *)&codes + i, 8);
            if (SPARSE)
                __builtin_memcpy(eight + 8, (const i8 *)&negated + i, 8);
        }
    } else {
        AT(bundle, out->codes + col) = codes ^ (i8)(RAISED_X ? -128 : 0);
    }
}

INLINE i32 sum_of_lanes(vi32 lanes) {
    UNROLL
    for (int distance = LANES / 2; distance > 0; distance /= 2)
        lanes += swap_lanes(lanes, distance);
    return lanes[0];
}

INLINE void prepare_segment(input_row row, i64 first, vf32 scale, record *out) {
    const i64 start = first % SPAN_COLS;
    vi32 sums = {0}, negatives = {0};
    ROLLED
    for (i64 col = 0; col < SEGMENT_COLS; col += BUNDLE_COLS) {
        vi32 codes[BUNDLE_COLS / LANES];
        UNROLL
        for (int i = 0; i < BUNDLE_COLS / LANES; i++) {
            codes[i] = round_to_int8(load_input(row, first + col + i * LANES), scale);
            sums += codes[i];
            negatives += min_ints(codes[i], splat_int(0));
        }
        store_codes(row, start + col, __builtin_convertvector(AT(bundle_words, codes), bundle),
                    out);
    }
    out->segments[start / SEGMENT_COLS].scale = scale[0];
    out->segments[start / SEGMENT_COLS].start =
        sum_of_lanes(OPERAND_BIAS * sums - FLIPS * negatives);
#if OFFSETS
    out->segments[start / SEGMENT_COLS].sum = sum_of_lanes(sums);
#endif
}

/* `out` is the row's first record. */
INLINE void prepare_block(input_row row, i64 first, i64 last, record *out) {
    const vf32 scale = block_peak(row, first, last) / 127;
    ROLLED
    for (i64 col = first; col < last; col += SEGMENT_COLS)
        prepare_segment(row, col, scale, out + col / SPAN_COLS * TILE_ROWS);
}
