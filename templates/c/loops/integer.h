/* Sums a segment where there is no dot product. Each lane keeps two 16-bit sums for as long as they
 * provably fit, and widens them once. */

#define DOT_LIMIT 32767

/* Each step adds two products to a narrow sum: 8 steps fit for 4-bit codes, and 1 for 8-bit. */
#define NARROW_STEPS (DOT_LIMIT / (2 * LARGEST_OPERAND * 127))

INLINE void sum_segment(int rows, strip tile, i64 span, int segment, const staged_span *staged,
                        const record *x, vi32 wide[TILE_ROWS][TILE_VECTORS]) {
    vi16 narrow[TILE_ROWS][TILE_VECTORS];
    UNROLL
    for (int step = 0; step < SEGMENT_QUADS; step++) {
        const int quad = segment * SEGMENT_QUADS + step, is_last = step + 1 == SEGMENT_QUADS;
        operand weights[TILE_VECTORS];
        UNROLL
        for (int v = 0; v < TILE_VECTORS; v++)
            weights[v] = STAGED ? staged->quads[quad][v] : decode_in_span(tile, span, quad, v);
        UNROLL
        for (int r = 0; r < rows; r++) {
            const vi8 x_codes = load_x(&x[r], quad);
            UNROLL
            for (int v = 0; v < TILE_VECTORS; v++) {
                vi16 sums = step % NARROW_STEPS ? narrow[r][v] : (vi16){0};
                sums += multiply_pairs(weights[v].bytes, activations_for(weights[v], x_codes));
                if ((step + 1) % NARROW_STEPS && !is_last) {
                    PIN(sums);
                    narrow[r][v] = sums;
                    continue;
                }
                vi32 widened = add_halves(sums) + (step < NARROW_STEPS ? (vi32){0} : wide[r][v]);
                PIN(widened);
                wide[r][v] = widened;
            }
        }
    }
}
