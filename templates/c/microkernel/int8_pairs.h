/* Sums a segment where there is no dot product. Each lane keeps two 16-bit sums for as long as they
 * provably fit, and widens them once. */

INLINE vi16 pair_products(operand weights, const record *x, int quad) {
    if (FLIPS)
        return multiply_pairs((vu8)load_x(x, quad), (vi8)(weights.bytes ^ load_flips(x, quad)));
    if (RAISED_X)
        return multiply_pairs((vu8)load_x(x, quad), (vi8)weights.bytes);
    return multiply_pairs(weights.bytes, activations_for(weights, load_x(x, quad)));
}

#if RAISED_X
INLINE void stage_start(int quad, int vector, staged_span *out) {
    const int step = quad % SEGMENT_QUADS;
    vu16 *start = &out->starts[quad / SEGMENT_QUADS][step / NARROW_STEPS][vector];
    *start = (step % NARROW_STEPS ? *start : (vu16){0}) -
             (vu16)multiply_pairs((vu8){0} + 128, (vi8)out->quads[quad][vector].bytes);
}
#endif

/* With RAISED_X a narrow sum may wrap round on its way, but it ends as one that fits. */
INLINE vu16 narrow_start(const staged_span *staged, int segment, int step, int vector) {
#if RAISED_X
    return staged->starts[segment][step / NARROW_STEPS][vector];
#else
    (void)staged, (void)segment, (void)step, (void)vector;
    return (vu16){0};
#endif
}

/* Adds one quad's products to a narrow sum, and that to the wide one when it is full. */
INLINE void take_step(int step, vi16 products, vu16 start, vu16 *narrow, vi32 *wide) {
    vu16 sums = (step % NARROW_STEPS ? *narrow : start) + (vu16)products;
    if ((step + 1) % NARROW_STEPS && step + 1 < SEGMENT_QUADS) {
        PIN(sums);
        *narrow = sums;
        return;
    }
    vi32 widened = *wide + add_halves((vi16)sums);
    PIN(widened);
    *wide = widened;
}

/* Adds a quad's products to one sum. */
INLINE void add_products(operand weights, const staged_span *staged, const record *x, int quad,
                         int vector, vu16 *narrow, vi32 *wide) {
    const int segment = quad / SEGMENT_QUADS, step = quad % SEGMENT_QUADS;
    if (step == 0)
        *wide = splat_int(first_sum(x, segment));
    take_step(step, pair_products(weights, x, quad), narrow_start(staged, segment, step, vector),
              narrow, wide);
}

/* The first row decodes the weights, in a loop of its own, which keeps the unrolled code short. */
INLINE void sum_segment(int rows, strip tile, i64 span, int segment, const staged_span *staged,
                        const record *x, vi32 wide[TILE_ROWS][TILE_VECTORS]) {
    operand weights[TILE_VECTORS];
    vu16 narrow[TILE_ROWS][TILE_VECTORS];
    UNROLL
    for (int step = 0; step < SEGMENT_QUADS; step += TURN_QUADS) {
        const int first = segment * SEGMENT_QUADS + step;
        UNROLL
        for (int i = 0; i < TILE_VECTORS * TURN_QUADS; i++) {
            const int quad = first + i % TURN_QUADS, v = i / TURN_QUADS;
            weights[v] = STAGED ? staged->quads[quad][v] : decode_in_span(tile, span, quad, v);
            add_products(weights[v], staged, x, quad, v, &narrow[0][v], &wide[0][v]);
        }
        UNROLL
        for (int i = TILE_VECTORS; i < rows * TILE_VECTORS; i++) {
            const int r = i / TILE_VECTORS, v = i % TILE_VECTORS;
            add_products(weights[v], staged, &x[r], first, v, &narrow[r][v], &wide[r][v]);
        }
    }
}
