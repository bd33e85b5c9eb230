/* The int8 microkernel, for integer weights and int8 activations. Products are summed as integers
 * over a segment, then scaled to f32.
 *
 * The integer sums come from sum_segment(), which depends on the multiply-accumulate instruction:
 * see int8_quad_loop.h (with int8_pairs.h or int8_dot.h), int8_mmla.h and int8_winograd.h.
 *
 * Where an operand is not the true value, as with a zero code or X_PLUS_128, a sum starts from a
 * compensation that cancels the difference. The term that depends only on X is packed with X, and
 * the term that depends only on W is predecoded with W. */

/* A quad adds two products to a 16-bit sum, which holds 8 quads of 4-bit codes or 1 of 8-bit. */
#define I16_MAX 32767
#define I16_QUADS (I16_MAX / (2 * MAX_OPERAND * 127))

struct predecoded_span {
    operand quads[SPAN_QUADS][NR_VECTORS];
    w_qparams segments[SPAN_SEGMENTS][NR_VECTORS];
#if (X_PLUS_128 && HAS_INT8_DOT) || WINOGRAD
    vi32 compensations[SPAN_SEGMENTS][NR_VECTORS];
#elif X_PLUS_128 /* one for each 16-bit sum */
    vu16 compensations[SPAN_SEGMENTS][(SEGMENT_QUADS + I16_QUADS - 1) / I16_QUADS][NR_VECTORS];
#endif
};

INLINE operand decode_quad(subpanel tile, i64 span, int quad, int vector) {
    return decode_operand(subpanel_of_tile(tile, vector), span * SPAN_BLOCKS + quad / BLOCK_QUADS,
                          quad % BLOCK_QUADS);
}

/* With MMLA, an even quad and the next become two 2 x 8 matrices: the even one for a subpanel's
 * first two channels, and the odd one for its other two. */
INLINE operand decode_in_span(subpanel tile, i64 span, int quad, int vector) {
#if MMLA
    const vi32 even = (vi32)decode_quad(tile, span, quad & ~1, vector).bytes;
    const vi32 odd = (vi32)decode_quad(tile, span, quad | 1, vector).bytes;
    return (operand){(vu8)(quad % 2 ? __builtin_shufflevector(even, odd, 2, 6, 3, 7)
                                    : __builtin_shufflevector(even, odd, 0, 4, 1, 5))};
#else
    return decode_quad(tile, span, quad, vector);
#endif
}

#define PREDECODE_QPARAMS (PREDECODE && (GROUP_K || OFFSETS))

INLINE w_qparams qparams_of(subpanel tile, i64 span, int segment, int vector,
                            const predecoded_span *predecoded) {
    return PREDECODE_QPARAMS ? predecoded->segments[segment][vector]
                             : decode_qparams(tile, span, segment, vector);
}

/* Adds a predecoded quad's share to W's compensation. */
#if X_PLUS_128 || WINOGRAD
INLINE void predecode_compensation(int quad, int vector, predecoded_span *out);
#endif

INLINE void predecode_span(subpanel tile, i64 span, predecoded_span *restrict out) {
    UNROLL
    for (int v = 0; v < NR_VECTORS; v++) {
        UNROLL
        for (int segment = 0; segment < (PREDECODE_QPARAMS ? SPAN_SEGMENTS : 0); segment++)
            out->segments[segment][v] = decode_qparams(tile, span, segment, v);
        UNROLL
        for (int quad = 0; quad < SPAN_QUADS; quad++) {
            out->quads[quad][v] = decode_in_span(tile, span, quad, v);
#if X_PLUS_128 || WINOGRAD
            predecode_compensation(quad, v, out);
#endif
        }
    }
}

INLINE i32 x_compensation(const packed_x_block *x, int segment) {
    return OPERAND_CORRECTION || SIGN_FLIP ? x->segments[segment].compensation : 0;
}

/* A GEMV finishes a cache line of codes before it moves to the next vector of channels. That frees
 * registers for a wider tile, and so for more memory streams. */
#define LINE_QUADS (SPARSE || CODE_BITS % 4 ? 4 : 8 / CODE_BITS)
#define INNER_QUADS \
    (MR == 1 && !PREDECODE && !BY_LANE && LINE_QUADS <= SEGMENT_QUADS ? LINE_QUADS : 1)

/* Gives one segment's exact integer sums for `mr` tokens, compensations included. */
INLINE void sum_segment(int mr, subpanel tile, i64 span, int segment,
                        const predecoded_span *predecoded, const packed_x_block *x,
                        vi32 sums[MR][NR_VECTORS]);

INLINE void multiply_segment(int mr, subpanel tile, i64 span, int segment,
                             const predecoded_span *predecoded, const packed_x_block *x,
                             vf32 accumulators[][NR_VECTORS]) {
    vi32 sums[MR][NR_VECTORS];
    sum_segment(mr, tile, span, segment, predecoded, x, sums);
    w_qparams qparams[NR_VECTORS];
    UNROLL
    for (int i = 0; i < mr * NR_VECTORS; i++) {
        const int m = i / NR_VECTORS, v = i % NR_VECTORS;
        if (m == 0)
            qparams[v] = qparams_of(tile, span, segment, v, predecoded);
        accumulators[m][v] =
            accumulate_segment(accumulators[m][v], sums[m][v], qparams[v], &x[m], segment);
    }
}

INLINE void mainloop(int mr, subpanel tile, i64 first, i64 last, prefetcher *prefetch,
                     const predecoded_span *predecoded, const packed_x_block *x,
                     vf32 accumulators[][NR_VECTORS]) {
    ROLLED
    for (i64 span = first; span < last; span++, x += MR, predecoded += PREDECODE) {
        prefetch_span(tile, span, prefetch, x);
        UNROLL
        for (int segment = 0; segment < SPAN_SEGMENTS; segment++)
            multiply_segment(mr, tile, span, segment, predecoded, x, accumulators);
    }
}

/* Sums spans that share the deferred scale in registers, then scales and flushes the result. */
INLINE void mainloop_with_partial_sums(int mr, subpanel tile, i64 first, i64 last,
                                       prefetcher *prefetch, const predecoded_span *predecoded,
                                       const packed_x_block *x, vf32 accumulators[][NR_VECTORS]) {
    vf32 partial_sums[MR][NR_VECTORS] = {0};
    mainloop(mr, tile, first, last, prefetch, predecoded, x, partial_sums);
    UNROLL
    for (int i = 0; i < mr * NR_VECTORS; i++) {
        const int m = i / NR_VECTORS, v = i % NR_VECTORS;
        const vf32 scales = W_SCALE_DEFERRED   ? qparams_of(tile, first, 0, v, predecoded).scales
                            : X_SCALE_DEFERRED ? splat(x[m].segments[0].scale)
                                               : splat(1);
        accumulators[m][v] = multiply_add(partial_sums[m][v], scales, accumulators[m][v]);
    }
}

INLINE void microkernel(int mr, subpanel tile, i64 first, i64 last, prefetcher *prefetch,
                        const predecoded_span *predecoded, const packed_x_block *x,
                        vf32 accumulators[][NR_VECTORS]) {
    if (!PARTIAL_SUMS) {
        mainloop(mr, tile, first, last, prefetch, predecoded, x, accumulators);
        return;
    }
    ROLLED
    for (i64 span = first; span < last; span += FLUSH_SPANS) {
        const i64 end = ALWAYS_MULTIPLE(MAX_SPANS, FLUSH_SPANS) ? span + FLUSH_SPANS
                                                                : min_i64(span + FLUSH_SPANS, last);
        mainloop_with_partial_sums(mr, tile, span, end, prefetch, predecoded, x, accumulators);
        predecoded += PREDECODE * FLUSH_SPANS;
        x += MR * FLUSH_SPANS;
    }
}
