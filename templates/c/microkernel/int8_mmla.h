/* Sums a segment with mmla(), as in smmla, which takes eight signed bytes of each of two tokens and
 * two channels, and adds their four dot products to the lanes
 *
 *     | x0 w0 | x0 w1 | x1 w0 | x1 w1 |
 *
 * That is twice the work of a dot product. X is packed with each two tokens interleaved. Two quads
 * of a subpanel make its two operands by a shuffle each, and a last shuffle turns the 2 x 2 sums
 * back into a vector for each token. */

_Static_assert(LANES == 4 && MR % 2 == 0 && !SPARSE, "a tile must be made of dense 2 x 2 sums");

INLINE void sum_segment(int mr, subpanel tile, i64 span, int segment,
                        const predecoded_span *predecoded, const packed_x_block *x,
                        vi32 sums[MR][NR_VECTORS]) {
    /* For tokens m and m + 1: [m] has a subpanel's first two channels, and [m + 1] its others. */
    vi32 sums_2x2[MR][NR_VECTORS];
    UNROLL
    for (int step = 0; step < SEGMENT_QUADS; step += 2) {
        const int quad = segment * SEGMENT_QUADS + step;
        UNROLL
        for (int v = 0; v < NR_VECTORS; v++) {
            operand weights[2];
            UNROLL
            for (int half = 0; half < 2; half++)
                weights[half] = PREDECODE ? predecoded->quads[quad + half][v]
                                          : decode_in_span(tile, span, quad + half, v);
            UNROLL
            for (int m = 0; m < mr + mr % 2; m++) {
                const packed_x_block *pair = &x[m - m % 2];
                const i32 upper = x_compensation(pair, segment);
                const i32 lower = x_compensation(pair + 1, segment);
                vi32 sum = step ? sums_2x2[m][v] : (vi32){upper, upper, lower, lower};
                sum = mmla(sum, UNALIGNED(vi8, (const u8 *)pair + interleaved_offset(4 * quad)),
                           weights[m % 2].bytes);
                VALUE_BARRIER(sum);
                sums_2x2[m][v] = sum;
            }
        }
    }
    UNROLL
    for (int m = 0; m < mr; m += 2) {
        UNROLL
        for (int v = 0; v < NR_VECTORS; v++) {
            sums[m][v] = __builtin_shufflevector(sums_2x2[m][v], sums_2x2[m + 1][v], 0, 1, 4, 5);
            sums[m + 1][v] =
                __builtin_shufflevector(sums_2x2[m][v], sums_2x2[m + 1][v], 2, 3, 6, 7);
        }
    }
}
