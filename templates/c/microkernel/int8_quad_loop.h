/* The loop over a segment's quads, for int8_pairs.h and int8_dot.h. Each of those defines:
 *
 *     segment_registers   what it keeps beside the 32-bit sums; zero when a segment begins
 *     add_products()      adds one quad's products to the sum of token m and vector v
 *     finish_sums()       whatever remains to do after the last quad */

/* The first token's loop also decodes the weights, which keeps the unrolled code short. */
INLINE void sum_segment(int mr, subpanel tile, i64 span, int segment,
                        const predecoded_span *predecoded, const packed_x_block *x,
                        vi32 sums[MR][NR_VECTORS]) {
    operand weights[NR_VECTORS];
    segment_registers registers = {0};
    UNROLL
    for (int step = 0; step < SEGMENT_QUADS; step += INNER_QUADS) {
        const int first = segment * SEGMENT_QUADS + step;
        UNROLL
        for (int i = 0; i < NR_VECTORS * INNER_QUADS; i++) {
            const int quad = first + i % INNER_QUADS, v = i / INNER_QUADS;
            weights[v] =
                PREDECODE ? predecoded->quads[quad][v] : decode_in_span(tile, span, quad, v);
            add_products(0, v, quad, weights[v], predecoded, x, &registers, &sums[0][v]);
        }
        UNROLL
        for (int i = NR_VECTORS; i < mr * NR_VECTORS; i++) {
            const int m = i / NR_VECTORS, v = i % NR_VECTORS;
            add_products(m, v, first, weights[v], predecoded, &x[m], &registers, &sums[m][v]);
        }
    }
    finish_sums(mr, &registers, sums);
}
