/* The loop for integer operands and int8 activations, but for its innermost part.
 *
 * Four activations meet each row's quad, so no sum ever crosses lanes. Products are summed as
 * integers, and scaled once a segment. Each kind of instruction set has its own sum_segment(). */

/* Each step adds two products to a 16-bit sum: 8 steps fit for 4-bit codes, and 1 for 8-bit. */
#define DOT_LIMIT 32767
#define NARROW_STEPS (DOT_LIMIT / (2 * LARGEST_OPERAND * 127))

typedef struct {
    operand quads[SPAN_QUADS][TILE_VECTORS];
    factors segments[SPAN_SEGMENTS][TILE_VECTORS];
#if (RAISED_X && WIDE_SUMS) || WINOGRAD /* what each sum begins with */
    vi32 starts[SPAN_SEGMENTS][TILE_VECTORS];
#elif RAISED_X /* or each run of narrow sums */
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

#define STAGES_FACTORS (STAGED && (GROUP_COLS || OFFSETS))

INLINE factors factors_of(strip tile, i64 span, int segment, int vector,
                          const staged_span *staged) {
    return STAGES_FACTORS ? staged->segments[segment][vector]
                          : decode_factors(tile, span, segment, vector);
}

/* Takes out of a sum's start what a staged quad adds to it, whatever X is. */
#if RAISED_X || WINOGRAD
INLINE void stage_start(int quad, int vector, staged_span *out);
#endif

INLINE void stage_span(strip tile, i64 span, staged_span *restrict out) {
    UNROLL
    for (int v = 0; v < TILE_VECTORS; v++) {
        UNROLL
        for (int segment = 0; segment < (STAGES_FACTORS ? SPAN_SEGMENTS : 0); segment++)
            out->segments[segment][v] = decode_factors(tile, span, segment, v);
        UNROLL
        for (int quad = 0; quad < SPAN_QUADS; quad++) {
            out->quads[quad][v] = decode_in_span(tile, span, quad, v);
#if RAISED_X || WINOGRAD
            stage_start(quad, v, out);
#endif
        }
    }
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
            const factors own = factors_of(tile, span, segment, v, staged);
            totals[r][v] = add_segment(totals[r][v], sums[r][v], own, &x[r], segment);
        }
    }
}

INLINE void multiply_spans(int rows, strip tile, i64 first, i64 last, prefetcher *pace,
                           const staged_span *staged, const record *x,
                           vf32 totals[][TILE_VECTORS]) {
    ROLLED
    for (i64 span = first; span < last; span++, x += TILE_ROWS, staged += STAGED) {
        prefetch_span(tile, span, pace, x);
        UNROLL
        for (int segment = 0; segment < SPAN_SEGMENTS; segment++)
            multiply_segment(rows, tile, span, segment, staged, x, totals);
    }
}

/* Spans first to last - 1 share the deferred scale. */
INLINE void multiply_run(int rows, strip tile, i64 first, i64 last, prefetcher *pace,
                         const staged_span *staged, const record *x, vf32 totals[][TILE_VECTORS]) {
    vf32 partial_sums[TILE_ROWS][TILE_VECTORS] = {0};
    multiply_spans(rows, tile, first, last, pace, staged, x, partial_sums);
    UNROLL
    for (int i = 0; i < rows * TILE_VECTORS; i++) {
        const int r = i / TILE_VECTORS, v = i % TILE_VECTORS;
        const vf32 scales = W_SCALE_DEFERRED   ? factors_of(tile, first, 0, v, staged).scales
                            : X_SCALE_DEFERRED ? splat(x[r].segments[0].scale)
                                               : splat(1);
        totals[r][v] = multiply_add(partial_sums[r][v], scales, totals[r][v]);
    }
}

/* Adds spans first to last - 1 to the totals of `rows` rows of X, a constant. */
INLINE void multiply_stage(int rows, strip tile, i64 first, i64 last, prefetcher *pace,
                           const staged_span *staged, const record *x,
                           vf32 totals[][TILE_VECTORS]) {
    if (!PARTIAL_SUMS) {
        multiply_spans(rows, tile, first, last, pace, staged, x, totals);
        return;
    }
    ROLLED
    for (i64 span = first; span < last; span += RUN_SPANS) {
        const i64 end = SPANS % RUN_SPANS ? smaller(span + RUN_SPANS, last) : span + RUN_SPANS;
        multiply_run(rows, tile, span, end, pace, staged, x, totals);
        staged += STAGED * RUN_SPANS;
        x += TILE_ROWS * RUN_SPANS;
    }
}
