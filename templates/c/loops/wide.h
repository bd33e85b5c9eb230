/* Sums a segment with dot_bytes(), which adds each lane's four byte products to 32 bits. Its
 * weights are signed if SIGNED_DOT, and else unsigned.
 *
 * An instruction set that works BY_LANE also has dot_bytes_by_lane(), where every lane of weights
 * meets the same lane of X. One load of X then serves four quads. */

#define HELD_QUADS (BY_LANE && !SPARSE ? 4 : 1)

INLINE vi32 add_products(vi32 sums, operand weights, vi8 held, int quad) {
#if HELD_QUADS > 1
    return dot_bytes_by_lane(sums, weights.bytes, held, quad % HELD_QUADS);
#else
    (void)quad;
    return dot_bytes(sums, weights.bytes, activations_for(weights, held));
#endif
}

INLINE void sum_segment(int rows, strip tile, i64 span, int segment, const staged_span *staged,
                        const record *x, vi32 sums[TILE_ROWS][TILE_VECTORS]) {
    vi8 held[TILE_ROWS];
    UNROLL
    for (int first = 0; first < SEGMENT_QUADS; first += TURN_QUADS) {
        UNROLL
        for (int i = 0; i < rows * TILE_VECTORS * TURN_QUADS; i++) {
            const int step = first + i % TURN_QUADS, quad = segment * SEGMENT_QUADS + step;
            const int v = i / TURN_QUADS % TILE_VECTORS, r = i / TURN_QUADS / TILE_VECTORS;
            const operand weights =
                STAGED ? staged->quads[quad][v] : decode_in_span(tile, span, quad, v);
            if (step % HELD_QUADS == 0)
                held[r] = HELD_QUADS > 1 ? AT(vi8, x[r].codes + 4 * quad) : load_x(&x[r], quad);
            vi32 sum = step ? sums[r][v] : splat_int(first_sum(&x[r], segment));
            sum = add_products(sum, weights, held[r], quad);
            PIN(sum);
            sums[r][v] = sum;
        }
    }
}
