/* Prepares X as int8 codes. A segment is a run of columns over which neither X's scale nor W's
 * changes, so that its products can be summed as integers. */

#define SPAN_SEGMENTS (SPAN_COLS / SEGMENT_COLS)

#define NEGATIONS (SPARSE && !RAISED_X)

typedef struct {
    float scale;
    i32 start; /* of each sum of products, which takes out the operands' bias and flips */
#if ZERO_POINTS
    i32 sum; /* of the codes */
#elif FLOAT_OFFSETS
    float sum;
#endif
} segment_factors;

typedef struct {
    /* With NEGATIONS, each eight codes are followed by theirs. With FLIPS, all the magnitudes are
     * followed by all the signs, as masks. */
    i8 codes[SPAN_COLS << (NEGATIONS || FLIPS)];
    segment_factors segments[SPAN_SEGMENTS];
#if WINOGRAD
    u64 clipped[2]; /* a bit for each code */
#endif
} record;

#if WINOGRAD /* rewrites a finished record, as loops/winograd.h needs it */
INLINE void pair_activations(record *x);
#endif

/* The codes that a quad of weights meets, in every lane. */
INLINE vi8 load_x(const record *x, int quad) {
    if (NEGATIONS)
        return (vi8)splat_16_bytes(x->codes + 16 * quad);
    if (SPARSE)
        return (vi8)((vu64){0} + AT(u64, x->codes + 8 * quad));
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
    } else if (PAIRED_ROWS || NEGATIONS) {
        const i64 odd = row.number % 2;
        UNROLL
        for (int i = 0; i < BUNDLE_COLS; i += 8) {
            i8 *eight = NEGATIONS ? out->codes + 2 * (col + i)
                                  : (i8 *)(out - odd) + paired_place(col + i) + 8 * odd;
            __builtin_memcpy(eight, (const i8 *)&codes + i, 8);
            if (NEGATIONS)
                __builtin_memcpy(eight + 8, (const i8 *)&negated + i, 8);
        }
    } else {
        AT(bundle, out->codes + col) = codes ^ (i8)(RAISED_X ? -128 : 0);
    }
}

/* Stores a segment's codes. Gives the sums of all of them, and of the negative ones, by lanes. */
INLINE void round_segment(input_row row, i64 first, vf32 scale, record *out, vi32 *sums,
                          vi32 *negatives) {
    ROLLED
    for (i64 col = 0; col < SEGMENT_COLS; col += BUNDLE_COLS) {
        vi32 codes[BUNDLE_COLS / LANES];
        UNROLL
        for (int i = 0; i < BUNDLE_COLS / LANES; i++) {
            codes[i] = round_to_int8(load_input(row, first + col + i * LANES), scale);
            *sums += codes[i];
            *negatives += min_ints(codes[i], splat_int(0));
        }
        store_codes(row, (i64)((u64)first % SPAN_COLS) + col,
                    __builtin_convertvector(AT(bundle_words, codes), bundle), out);
    }
}

/* `out` is the row's first record, here and below. */
INLINE record *record_at(record *out, i64 col) {
    return out + (u64)col / SPAN_COLS * TILE_ROWS;
}

INLINE segment_factors *factors_at(record *out, i64 col) {
    return &record_at(out, col)->segments[(u64)col % SPAN_COLS / SEGMENT_COLS];
}

/* Block by block, each step would wait for a reduction across lanes. So blocks and segments are
 * taken in batches, which are reduced together. These are as even as the lanes allow. */
#define DIVIDE_UP(count, size) (((count) + (size) - 1) / (size))
#define BATCH_SIZE(count) DIVIDE_UP(count, DIVIDE_UP(count, LANES))
#define CHUNK_BLOCKS BATCH_SIZE(DIVIDE_UP(PADDED_COLS, X_SCALE_COLS))
#define CHUNK_COLS (CHUNK_BLOCKS * X_SCALE_COLS)
#define BATCH_SEGMENTS \
    BATCH_SIZE((CHUNK_COLS < PADDED_COLS ? CHUNK_COLS : PADDED_COLS) / SEGMENT_COLS)

#if PADDED_COLS <= 64 /* too short for one row's steps to overlap, unless they stay in registers \
                       */
#define BATCH_LOOP UNROLL
#else
#define BATCH_LOOP ROLLED
#endif

/* gcc 12 can give an array that a loop fills through a pointer the stack slot of another variable,
 * unless something names the array first. */
#if defined(__clang__)
#define RESERVE(array) (void)0
#else
#define RESERVE(array) __asm__ volatile("" : "=m"(array))
#endif

/* `scales` are those of the chunk's blocks. */
INLINE void prepare_segments(input_row row, i64 first, i64 last, const float *scales, record *out) {
    vi32 lane_sums[BATCH_SEGMENTS], lane_negatives[BATCH_SEGMENTS];
    RESERVE(lane_sums);
    RESERVE(lane_negatives);
    BATCH_LOOP
    for (i64 i = 0, col = first; i < BATCH_SEGMENTS; i++, col += SEGMENT_COLS) {
        lane_sums[i] = lane_negatives[i] = (vi32){0};
        if (col >= last)
            continue;
        const float scale = scales[(u64)col / X_SCALE_COLS % CHUNK_BLOCKS];
        round_segment(row, col, splat(scale), record_at(out, col), &lane_sums[i],
                      &lane_negatives[i]);
        factors_at(out, col)->scale = scale;
    }
    const vi32 sums = reduce_vectors(SUM, lane_sums, BATCH_SEGMENTS);
    const vi32 starts =
        OPERAND_BIAS * sums - FLIPS * reduce_vectors(SUM, lane_negatives, BATCH_SEGMENTS);
    BATCH_LOOP
    for (i64 i = 0, col = first; i < BATCH_SEGMENTS && col < last; i++, col += SEGMENT_COLS) {
        factors_at(out, col)->start = ((const i32 *)&starts)[i];
#if ZERO_POINTS
        factors_at(out, col)->sum = ((const i32 *)&sums)[i];
#elif FLOAT_OFFSETS
        factors_at(out, col)->sum = (float)((const i32 *)&sums)[i];
#elif WINOGRAD
        pair_activations(record_at(out, col));
#endif
    }
}

INLINE void prepare_chunk(input_row row, i64 first, i64 last, record *out) {
    vi32 peaks[CHUNK_BLOCKS];
    RESERVE(peaks);
    BATCH_LOOP
    for (i64 i = 0, col = first; i < CHUNK_BLOCKS; i++, col += X_SCALE_COLS)
        peaks[i] = col < last ? lane_peaks(row, col, end_of_piece(col, X_SCALE_COLS)) : (vi32){0};
    const vf32 scales = peak_from_bits(reduce_vectors(MAXIMUM, peaks, CHUNK_BLOCKS)) / 127;
    ROLLED
    for (i64 col = first; col < last; col += BATCH_SEGMENTS * SEGMENT_COLS)
        prepare_segments(row, col, smaller(col + BATCH_SEGMENTS * SEGMENT_COLS, last),
                         (const float *)&scales, out);
}
