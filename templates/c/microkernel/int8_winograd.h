/* Sums a segment of small predecoded codes with Winograd's inner product, which gets two products
 * from one multiplication and two additions. For activations x and y, and their codes c and d:
 *
 *     (x + 127 + d) (y - 1 + c) = x c + y d + [(x + 127) (y - 1) + 127] + [(127 + d) (c - 1)]
 *
 * The first bracket depends only on X, and the second only on W, so both go into the compensations.
 * The additions run on pipes that dot_bytes() leaves idle. Those have room to pair a half to two
 * thirds of the quads, and the rest are multiplied as they are.
 *
 * pack_x/winograd.h makes the factors fit their bytes, and this file undoes what that took. */

/* Each round multiplies two pairs, and its share of the plain quads. */
#define ROUNDS (PAIRS / 2)
#define ROUND_QUADS ((SEGMENT_QUADS - 2 * PAIRS) / ROUNDS)

_Static_assert(SPAN_SEGMENTS == 1, "a span must be one segment");
_Static_assert(2 * PAIRS + ROUNDS * ROUND_QUADS == SEGMENT_QUADS, "every quad must be multiplied");

INLINE void predecode_compensation(int quad, int vector, predecoded_span *out) {
    if (quad % 2 == 0 || quad >= 2 * PAIRS)
        return;
    const vu8 c = out->quads[quad - 1][vector].bytes, d = out->quads[quad][vector].bytes;
    vi32 *compensation = &out->compensations[0][vector];
    *compensation = dot_bytes(quad > 1 ? *compensation : (vi32){0}, 127 + d, 1 - (vi8)c);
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
    UNROLL
    for (int i = 0; i < mr * NR_VECTORS; i++) {
        const int m = i / NR_VECTORS, v = i % NR_VECTORS;
        const vu8 first = (vu8)load_x(&x[m], quad) + predecoded->quads[quad + 1][v].bytes;
        const vu8 second = (vu8)load_x(&x[m], quad + 1) + predecoded->quads[quad][v].bytes;
        vi32 next = dot_bytes(sums[m][v], first, (vi8)second);
        VALUE_BARRIER(next);
        sums[m][v] = next;
    }
}

/* Adds the products that clipping took from a token's sums. */
INLINE void add_clipped(const predecoded_span *predecoded, const x_qparams *qparams,
                        vi32 sums[NR_VECTORS]) {
    UNROLL
    for (int k = 0; k < 8 * PAIRS; k += 64) {
        const u32 *words = &qparams->clipped[k / 32];
        u64 remaining = SEGMENT_K < 64 ? *words : UNALIGNED(u64, words);
        while (__builtin_expect(remaining != 0, 0)) {
            const int quad = __builtin_ctzll(remaining) / 4;
            const u32 bits = (u32)(remaining >> 4 * quad) & 15;
            remaining &= ~((u64)15 << 4 * quad);
            const u32 ones = bits * 0x204081 & 0x1010101; /* bit i becomes byte i */
            UNROLL
            for (int v = 0; v < NR_VECTORS; v++)
                sums[v] = dot_bytes(sums[v], predecoded->quads[k / 4 + quad][v].bytes,
                                    (vi8)splat_int((i32)(ones * EXCESS)));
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
        const x_qparams *qparams = &x[m].segments[segment];
        UNROLL
        for (int v = 0; v < NR_VECTORS; v++)
            sums[m][v] = predecoded->compensations[segment][v] + qparams->compensation;
        add_clipped(predecoded, qparams, sums[m]);
    }
    ROLLED
    for (int round = 0; round < ROUNDS; round++) {
        UNROLL
        for (int half = 0; half < 2; half++) {
            UNROLL
            for (int i = half * ROUND_QUADS / 2; i < (half + 1) * ROUND_QUADS / 2; i++)
                add_quad(mr, 2 * PAIRS + round * ROUND_QUADS + i, predecoded, x, sums);
            add_pair(mr, 4 * round + 2 * half, predecoded, x, sums);
        }
    }
    if (PAIRS % 2)
        add_pair(mr, 4 * ROUNDS, predecoded, x, sums);
}
