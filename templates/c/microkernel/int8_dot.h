/* Sums a segment with dot_bytes(), which adds each lane's four byte products to 32 bits. Its
 * weights are signed if SIGNED_DOT, and else unsigned.
 *
 * An instruction set that works BY_LANE also has dot_bytes_by_lane(), where every lane of weights
 * meets the same lane of X. One load of X then serves four quads. */

#define HELD_QUADS (BY_LANE && !SPARSE ? 4 : 1)

/* With RAISED_X, a sum exceeds the true one by 128 times that of its weights. A staged sum starts
 * that much lower; any other has it taken off at the end. */
#define LATE_EXCESS (RAISED_X && !STAGED)

INLINE vi32 add_excess(vi32 excess, operand weights) {
    return dot_bytes(excess, (vu8){0} + 128, (vi8)weights.bytes);
}

#if RAISED_X
INLINE void stage_start(int quad, int vector, staged_span *out) {
    vi32 *start = &out->starts[quad / SEGMENT_QUADS][vector];
    const vi32 excess =
        add_excess(quad % SEGMENT_QUADS ? *start : (vi32){0}, out->quads[quad][vector]);
    *start = (quad + 1) % SEGMENT_QUADS ? excess : -excess;
}
#endif

INLINE vi32 start_of_sum(const staged_span *staged, const record *x, int segment, int vector) {
#if RAISED_X && STAGED
    (void)x;
    return staged->starts[segment][vector];
#else
    (void)staged, (void)vector;
    return splat_int(first_sum(x, segment));
#endif
}

/* Adds a quad's products to one sum. The first strip loads X, which the others find `held`. */
INLINE void add_products(vi32 *sum, operand weights, const staged_span *staged, const record *x,
                         int quad, int vector, vi8 *held) {
    if (quad % HELD_QUADS == 0 && (vector == 0 || TURN_QUADS > 1))
        *held = HELD_QUADS > 1 ? AT(vi8, x->codes + 4 * quad) : load_x(x, quad);
    vi32 next = quad % SEGMENT_QUADS ? *sum : start_of_sum(staged, x, quad / SEGMENT_QUADS, vector);
#if HELD_QUADS > 1
    next = dot_bytes_by_lane(next, weights.bytes, *held, quad % HELD_QUADS);
#else
    const vi8 picked = activations_for(weights, *held);
    next = RAISED_X ? dot_bytes(next, (vu8)picked, (vi8)weights.bytes)
                    : dot_bytes(next, weights.bytes, picked);
#endif
    PIN(next);
    *sum = next;
}

/* The first row decodes the weights, in a loop of its own, which keeps the unrolled code short. */
INLINE void sum_segment(int rows, strip tile, i64 span, int segment, const staged_span *staged,
                        const record *x, vi32 sums[TILE_ROWS][TILE_VECTORS]) {
    operand weights[TILE_VECTORS];
    vi32 excess[TILE_VECTORS] = {0};
    vi8 held[TILE_ROWS];
    UNROLL
    for (int step = 0; step < SEGMENT_QUADS; step += TURN_QUADS) {
        const int first = segment * SEGMENT_QUADS + step;
        UNROLL
        for (int i = 0; i < TILE_VECTORS * TURN_QUADS; i++) {
            const int quad = first + i % TURN_QUADS, v = i / TURN_QUADS;
            weights[v] = STAGED ? staged->quads[quad][v] : decode_in_span(tile, span, quad, v);
            add_products(&sums[0][v], weights[v], staged, x, quad, v, &held[0]);
            if (LATE_EXCESS)
                excess[v] = add_excess(excess[v], weights[v]);
        }
        UNROLL
        for (int i = TILE_VECTORS; i < rows * TILE_VECTORS; i++) {
            const int r = i / TILE_VECTORS, v = i % TILE_VECTORS;
            add_products(&sums[r][v], weights[v], staged, &x[r], first, v, &held[r]);
        }
    }
    UNROLL
    for (int i = 0; i < (LATE_EXCESS ? rows * TILE_VECTORS : 0); i++)
        sums[i / TILE_VECTORS][i % TILE_VECTORS] -= excess[i % TILE_VECTORS];
}
