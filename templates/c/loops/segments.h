/* The loop for integer operands and int8 activations, but for its innermost part.
 *
 * Four activations meet each row's quad, so no sum ever crosses lanes. Products are summed as
 * integers, and scaled once a segment. Each kind of instruction set has its own sum_segment(). */

#define SEGMENT_QUADS (SEGMENT_COLS / QUAD_COLS)

/* 2:4 operands have their zero points taken out already. */
#define LATE_ZERO_POINTS (ZERO_POINTS && !SPARSE)

/* Each step adds two products to a 16-bit sum: 8 steps fit for 4-bit codes, and 1 for 8-bit. */
#define DOT_LIMIT 32767
#define NARROW_STEPS (DOT_LIMIT / (2 * LARGEST_OPERAND * 127))

/* What one strip's sums over one segment are corrected and multiplied by. */
typedef struct {
    vf32 scales;
#if FLOAT_OFFSETS
    vf32 offsets;
#elif LATE_ZERO_POINTS
    vi32 zero_points;
#endif
} factors;

typedef struct {
    operand quads[SPAN_QUADS][TILE_VECTORS];
    factors segments[SPAN_SEGMENTS][TILE_VECTORS];
#if RAISED_X /* what each run of narrow sums begins with */
    vu16 starts[SPAN_SEGMENTS][(SEGMENT_QUADS + NARROW_STEPS - 1) / NARROW_STEPS][TILE_VECTORS];
#endif
} staged_span;

INLINE operand decode_quad(strip tile, i64 span, int quad, int vector) {
    return decode_operand(strip_of_tile(tile, vector), span * SPAN_BLOCKS + quad / BLOCK_QUADS,
                          quad % BLOCK_QUADS);
}

/* With PAIRED_ROWS, an even quad stands for itself and the next in a strip's first two rows, and an
 * odd quad for the same eight columns in its other two. */
INLINE operand decode_in_span(strip tile, i64 span, int quad, int vector) {
#if PAIRED_ROWS
    const vi32 even = (vi32)decode_quad(tile, span, quad & ~1, vector).bytes;
    const vi32 odd = (vi32)decode_quad(tile, span, quad | 1, vector).bytes;
    return (operand){(vu8)(quad % 2 ? __builtin_shufflevector(even, odd, 2, 6, 3, 7)
                                    : __builtin_shufflevector(even, odd, 0, 4, 1, 5))};
#else
    return decode_quad(tile, span, quad, vector);
#endif
}

INLINE factors decode_factors(strip tile, i64 span, int segment, int vector) {
    const strip rows = strip_of_tile(tile, vector);
    const i64 block = span * SPAN_BLOCKS + segment * SEGMENT_QUADS / BLOCK_QUADS;
    const int quad = segment * SEGMENT_QUADS % BLOCK_QUADS;
    factors out = {.scales = SCALE_EARLY ? load_scales(rows, block, quad) : splat(1)};
#if FLOAT_OFFSETS
    out.offsets = load_float_offsets(rows, block, quad);
#elif LATE_ZERO_POINTS
    out.zero_points = load_zero_points(rows, block, quad);
#endif
    return out;
}

#define STAGES_FACTORS (STAGED && (GROUP_COLS || OFFSETS))

INLINE void stage_span(strip tile, i64 span, staged_span *restrict out) {
    UNROLL
    for (int v = 0; v < TILE_VECTORS; v++) {
        UNROLL
        for (int segment = 0; segment < (STAGES_FACTORS ? SPAN_SEGMENTS : 0); segment++)
            out->segments[segment][v] = decode_factors(tile, span, segment, v);
        UNROLL
        for (int quad = 0; quad < SPAN_QUADS; quad++) {
            out->quads[quad][v] = decode_in_span(tile, span, quad, v);
#if RAISED_X
            const int step = quad % SEGMENT_QUADS;
            vu16 *start = &out->starts[quad / SEGMENT_QUADS][step / NARROW_STEPS][v];
            *start = (step % NARROW_STEPS ? *start : (vu16){0}) -
                     (vu16)multiply_pairs((vu8){0} + 128, (vi8)out->quads[quad][v].bytes);
#endif
        }
    }
}

/* Adds one segment's integer sums, for one row of X and one strip, to their total. */
INLINE vf32 add_segment(vf32 total, vi32 sums, factors own, const record *x, int segment) {
#if LATE_ZERO_POINTS
    sums -= own.zero_points * x->segments[segment].sum;
#endif
    vf32 value = to_floats(sums) * own.scales;
#if FLOAT_OFFSETS
    value = multiply_add(own.offsets, splat((float)x->segments[segment].sum), value);
#endif
    return multiply_add(value, splat(x->segments[segment].scale), total);
}

INLINE i32 first_sum(const record *x, int segment) {
    return OPERAND_BIAS || FLIPS ? x->segments[segment].start : 0;
}

/* A lone row of X uses up a line of codes before it goes on to the next strip, which frees the
 * registers for more strips, and so for more streams. */
#define LINE_QUADS (SPARSE || CODE_BITS % 4 ? 4 : 8 / CODE_BITS)
#define TURN_QUADS \
    (TILE_ROWS == 1 && !STAGED && !BY_LANE && LINE_QUADS <= SEGMENT_QUADS ? LINE_QUADS : 1)

/* Gives one segment's sums for `rows` rows of X, each begun from first_sum(). */
INLINE void sum_segment(int rows, strip tile, i64 span, int segment, const staged_span *staged,
                        const record *x, vi32 sums[TILE_ROWS][TILE_VECTORS]);

INLINE void multiply_segment(int rows, strip tile, i64 span, int segment, const staged_span *staged,
                             const record *x, vf32 totals[][TILE_VECTORS]) {
    vi32 sums[TILE_ROWS][TILE_VECTORS];
    sum_segment(rows, tile, span, segment, staged, x, sums);
    UNROLL
    for (int r = 0; r < rows; r++) {
        UNROLL
        for (int v = 0; v < TILE_VECTORS; v++) {
            const factors own = STAGES_FACTORS ? staged->segments[segment][v]
                                               : decode_factors(tile, span, segment, v);
            totals[r][v] = add_segment(totals[r][v], sums[r][v], own, &x[r], segment);
        }
    }
}

/* Adds spans first to last - 1 to the totals of `rows` rows of X, a constant. */
INLINE void multiply_stage(int rows, strip tile, i64 first, i64 last, line_range share,
                           const staged_span *staged, const record *x,
                           vf32 totals[][TILE_VECTORS]) {
    ROLLED
    for (i64 span = first; span < last; span++, x += TILE_ROWS, staged += STAGED) {
        prefetch_span(tile, span, share, x);
        UNROLL
        for (int segment = 0; segment < SPAN_SEGMENTS; segment++)
            multiply_segment(rows, tile, span, segment, staged, x, totals);
    }
}
