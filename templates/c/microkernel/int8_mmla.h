/* Sums a segment with multiply_matrices(), which takes eight signed bytes of two rows of X and of
 * two rows of W, and adds their four dot products to the lanes
 *
 *     | x0 w0 | x0 w1 | x1 w0 | x1 w1 |
 *
 * That is twice the work of a dot product. X is prepared in PAIRED_ROWS. Two quads of a strip make
 * its two operands by a shuffle each, and a shuffle turns each sum back into a strip's. */

_Static_assert(LANES == 4 && TILE_ROWS % 2 == 0 && !SPARSE, "a strip must be two pairs of rows");

INLINE void sum_segment(int rows, strip tile, i64 span, int segment, const staged_span *staged,
                        const record *x, vi32 sums[TILE_ROWS][TILE_VECTORS]) {
    /* For rows r and r + 1 of X: [r] is with a strip's first two rows, and [r + 1] its others. */
    vi32 squares[TILE_ROWS][TILE_VECTORS];
    UNROLL
    for (int step = 0; step < SEGMENT_QUADS; step += 2) {
        const int quad = segment * SEGMENT_QUADS + step;
        UNROLL
        for (int v = 0; v < TILE_VECTORS; v++) {
            operand weights[2];
            UNROLL
            for (int half = 0; half < 2; half++)
                weights[half] = STAGED ? staged->quads[quad + half][v]
                                       : decode_in_span(tile, span, quad + half, v);
            UNROLL
            for (int r = 0; r < rows + rows % 2; r++) {
                const record *pair = &x[r - r % 2];
                const i32 upper = first_sum(pair, segment), lower = first_sum(pair + 1, segment);
                vi32 sum = step ? squares[r][v] : (vi32){upper, upper, lower, lower};
                sum = multiply_matrices(sum, AT(vi8, (const u8 *)pair + paired_place(4 * quad)),
                                        weights[r % 2].bytes);
                PIN(sum);
                squares[r][v] = sum;
            }
        }
    }
    UNROLL
    for (int r = 0; r < rows; r += 2) {
        UNROLL
        for (int v = 0; v < TILE_VECTORS; v++) {
            sums[r][v] = __builtin_shufflevector(squares[r][v], squares[r + 1][v], 0, 1, 4, 5);
            sums[r + 1][v] = __builtin_shufflevector(squares[r][v], squares[r + 1][v], 2, 3, 6, 7);
        }
    }
}
