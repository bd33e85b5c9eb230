/* The loop over a segment's quads, for int8_pairs.h and int8_dot.h. Each of those defines
 * SUBTRACT_EXCESS, and add_products(), which adds one quad's products to one 32-bit sum. Between
 * quads it may keep a vector of X for each token, and a 16-bit sum beside each 32-bit one. */

/* The first token's loop also decodes the weights, which keeps the unrolled code short. */
INLINE void sum_segment(int mr, subpanel tile, i64 span, int segment,
                        const predecoded_span *predecoded, const packed_x_block *x,
                        vi32 sums[MR][NR_VECTORS]) {
    operand weights[NR_VECTORS];
    vi8 x_vectors[MR];
    vu16 sums16[MR][NR_VECTORS];
#if SUBTRACT_EXCESS
    vi32 excess[NR_VECTORS] = {0};
#endif
    UNROLL
    for (int step = 0; step < SEGMENT_QUADS; step += INNER_QUADS) {
        const int first = segment * SEGMENT_QUADS + step;
        UNROLL
        for (int i = 0; i < NR_VECTORS * INNER_QUADS; i++) {
            const int quad = first + i % INNER_QUADS, v = i / INNER_QUADS;
            weights[v] =
                PREDECODE ? predecoded->quads[quad][v] : decode_in_span(tile, span, quad, v);
            add_products(weights[v], predecoded, x, quad, v, &x_vectors[0], &sums16[0][v],
                         &sums[0][v]);
#if SUBTRACT_EXCESS
            excess[v] = add_excess(excess[v], weights[v]);
#endif
        }
        UNROLL
        for (int i = NR_VECTORS; i < mr * NR_VECTORS; i++) {
            const int m = i / NR_VECTORS, v = i % NR_VECTORS;
            add_products(weights[v], predecoded, &x[m], first, v, &x_vectors[m], &sums16[m][v],
                         &sums[m][v]);
        }
    }
#if SUBTRACT_EXCESS
    UNROLL
    for (int i = 0; i < mr * NR_VECTORS; i++)
        sums[i / NR_VECTORS][i % NR_VECTORS] -= excess[i % NR_VECTORS];
#endif
}
