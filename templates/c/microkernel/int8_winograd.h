/* Sums a segment of predecoded ternary codes with Winograd's inner product, which gets two products
 * from one multiplication and two additions. For activations x and y, and their codes c and d:
 *
 *     (x + 127 + d) (y - 1 + c) = x c + y d + [(x + 127) (y - 1) + 127] + [(127 + d) (c - 1)]
 *
 * The first bracket depends only on X, and the second only on W, so both go into the compensations.
 * The additions run on pipes that dot_bytes() leaves idle. Those have room to pair two thirds of
 * the quads, and the rest are multiplied as they are.
 *
 * The factors must fit an unsigned and a signed byte, which every activation but 127 allows. A 127
 * is clipped to 126, and add_clipped() adds the product that this loses. */

/* Each half of a segment has PAIRS quads that are paired with the other half's, then plain ones. */
#define PAIRS 11
#define PLAIN_QUADS 5
#define HALF_QUADS (PAIRS + PLAIN_QUADS)

_Static_assert(SPAN_SEGMENTS == 1 && SEGMENT_QUADS == 2 * HALF_QUADS && HALF_QUADS == LANES,
               "a span must be one segment, and two vectors of codes");

INLINE int count_bytes(vi8 mask) {
    return __builtin_popcountll(movemask(mask));
}

/* Turns a block's paired codes into x + 127 and y - 1. Negating both the codes and their scale
 * changes no product, and few blocks hold both 127 and -127, so one sign usually clips nothing. */
INLINE void pair_activations(packed_x_block *x) {
    const vi32 quads = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    const vi8 is_paired = (vi8)(quads < PAIRS);
    vi8 codes[2];
    int surplus = 0; /* of 127s over -127s */
    UNROLL
    for (int half = 0; half < 2; half++) {
        codes[half] = UNALIGNED(vi8, x->codes + half * 4 * HALF_QUADS);
        surplus += count_bytes((codes[half] == 127) & is_paired) -
                   count_bytes((codes[half] == -127) & is_paired);
    }
    const int sign = surplus > 0 ? -1 : 1;
    const i8 flip = (i8)(sign >> 1);

    vu8 factor[2];
    UNROLL
    for (int half = 0; half < 2; half++) {
        const vi8 with_sign = (codes[half] ^ flip) - flip;
        const vi8 is_clipped = (with_sign == 127) & is_paired;
        x->clipped[half] = movemask(is_clipped);
        factor[half] = (vu8)(with_sign + is_clipped) + (vu8)(is_paired & (i8)(half ? -1 : 127));
        UNALIGNED(vu8, x->codes + half * 4 * HALF_QUADS) = factor[half];
    }
    const vi32 brackets =
        dot_bytes(splat_int(4 * 127), factor[0], (vi8)factor[1]) & (vi32)is_paired;
    x->segments[0].scale *= (float)sign;
    x->segments[0].compensation =
        sign * x->segments[0].compensation - reduce_vectors(SUM, &brackets, 1)[0];
}

INLINE void predecode_compensation(int quad, int vector, predecoded_span *out) {
    const int pair = quad - HALF_QUADS;
    if (pair < 0 || pair >= PAIRS)
        return;
    const vu8 c = out->quads[pair][vector].bytes, d = out->quads[quad][vector].bytes;
    vi32 *compensation = &out->compensations[0][vector];
    *compensation = dot_bytes(pair ? *compensation : (vi32){0}, 127 + d, 1 - (vi8)c);
}

INLINE void add_quad(int mr, int quad, const predecoded_span *predecoded, const packed_x_block *x,
                     vi32 sums[MR][NR_VECTORS]) {
    UNROLL
    for (int i = 0; i < mr * NR_VECTORS; i++) {
        const int m = i / NR_VECTORS, v = i % NR_VECTORS;
        vi32 next = dot_bytes(sums[m][v], predecoded->quads[quad][v].bytes, load_x(&x[m], quad));
        VALUE_BARRIER(next);
        sums[m][v] = next;
    }
}

INLINE void add_pair(int mr, int quad, const predecoded_span *predecoded, const packed_x_block *x,
                     vi32 sums[MR][NR_VECTORS]) {
    const int partner = quad + HALF_QUADS;
    UNROLL
    for (int i = 0; i < mr * NR_VECTORS; i++) {
        const int m = i / NR_VECTORS, v = i % NR_VECTORS;
        const vu8 first = (vu8)load_x(&x[m], quad) + predecoded->quads[partner][v].bytes;
        const vu8 second = (vu8)load_x(&x[m], partner) + predecoded->quads[quad][v].bytes;
        vi32 next = dot_bytes(sums[m][v], first, (vi8)second);
        VALUE_BARRIER(next);
        sums[m][v] = next;
    }
}

/* What clipping took from a quad's activations, in every lane: bit i of four becomes byte i. */
INLINE vi8 clipped_ones(const packed_x_block *x, int half, int pair) {
    const u32 bits = (u32)(x->clipped[half] >> 4 * pair) & 15;
    return (vi8)splat_int((i32)(bits * 0x204081 & 0x1010101));
}

INLINE void add_clipped(const predecoded_span *predecoded, const packed_x_block *x,
                        vi32 sums[NR_VECTORS]) {
    u64 remaining = x->clipped[0] | x->clipped[1];
    while (__builtin_expect(remaining != 0, 0)) {
        const int pair = __builtin_ctzll(remaining) / 4;
        remaining &= ~((u64)15 << 4 * pair);
        UNROLL
        for (int i = 0; i < 2 * NR_VECTORS; i++) {
            const int half = i / NR_VECTORS, v = i % NR_VECTORS;
            sums[v] = dot_bytes(sums[v], predecoded->quads[pair + half * HALF_QUADS][v].bytes,
                                clipped_ones(x, half, pair));
        }
    }
}

/* Pairs and plain quads alternate, so that every pipe always has work. */
INLINE void sum_segment(int mr, subpanel tile, i64 span, int segment,
                        const predecoded_span *predecoded, const packed_x_block *x,
                        vi32 sums[MR][NR_VECTORS]) {
    (void)tile, (void)span;
    UNROLL
    for (int m = 0; m < mr; m++) {
        UNROLL
        for (int v = 0; v < NR_VECTORS; v++)
            sums[m][v] = predecoded->compensations[segment][v] + x_compensation(&x[m], segment);
        add_clipped(predecoded, &x[m], sums[m]);
    }
    ROLLED
    for (int step = 0; step < PLAIN_QUADS; step++) {
        UNROLL
        for (int half = 0; half < 2; half++) {
            add_pair(mr, 2 * step + half, predecoded, x, sums);
            add_quad(mr, PAIRS + step + half * HALF_QUADS, predecoded, x, sums);
        }
    }
    UNROLL
    for (int pair = 2 * PLAIN_QUADS; pair < PAIRS; pair++)
        add_pair(mr, pair, predecoded, x, sums);
}
