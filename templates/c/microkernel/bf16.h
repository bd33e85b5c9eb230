/* The bf16 microkernel. For each two values of k, a pair of activations is broadcast against a
 * vector of pairs of weights. With 2:4, four activations are broadcast, and one shuffle picks each
 * lane's two.
 *
 * Weights must stay exact in bf16, so a group's scale multiplies its sum. Only a power of two can
 * go into the weights, which it does with FOLDS_SCALES. */

#define SPAN_PAIRS (BLOCK_CODES / 2)
#define SCALES_SUMS (GROUP_K && !FOLDS_SCALES)

typedef struct {
    vu16 pairs;
#if SPARSE
    vu8 x_bytes; /* which of the eight bytes of four activations each weight meets */
#endif
} operand;

struct predecoded_span {
    operand operands[SPAN_PAIRS][NR_VECTORS];
#if SCALES_SUMS
    vf32 scales[NR_VECTORS];
#endif
};

/* vdpbf16ps takes six cycles, so a small tile splits each sum into several independent chains. */
#define CHAINS (MR * NR_VECTORS <= 2 ? 4 : MR * NR_VECTORS <= 8 ? 2 : 1)

_Static_assert(SPAN_BLOCKS == 1 && GROUP_K % SPAN_K == 0, "a span has one scale");

#if FOLDS_SCALES
/* The values are decoded 2^FOLD_HEADROOM too large, so that an E8M0 scale can only lower their
 * exponents, and one saturating subtraction leaves zero as it is. Being at least 1 in their units,
 * they never pass an exponent of 0. What a scale has beyond the headroom is left for its sum. */
#define MAX_FOLDED_SCALE ((127 + FOLD_HEADROOM) << 23)

INLINE void fold_scales(subpanel w, i64 block, vu16 pairs[2]) {
    const vu32 steps = (vu32)max_ints(MAX_FOLDED_SCALE - (vi32)load_scales(w, block, 0), (vi32){0});
    const vu16 exponents = (vu16)(steps | steps >> 16);
    pairs[0] = subtract_saturating(pairs[0], exponents);
    pairs[1] = subtract_saturating(pairs[1], exponents);
}

INLINE vf32 unfolded_scales(subpanel w, i64 block) {
    const vf32 limit = (vf32)splat_int(MAX_FOLDED_SCALE);
    return (vf32)max_ints((vi32)load_scales(w, block, 0), (vi32)limit) * (1 / limit);
}

/* This reads the scales of four spans at a time. Bytes past the last can only make it say no. */
INLINE int folds_whole_scales(subpanel tile, i64 first, i64 last) {
    vi8 is_too_large = {0};
    ROLLED
    for (i64 span = first; span < last; span += 4) {
        UNROLL
        for (int v = 0; v < NR_VECTORS; v++) {
            const u8 *scales =
                group_at(subpanel_of_tile(tile, v), span, 0, SHAPE(tile)->scales_at, 1);
            is_too_large |= UNALIGNED(vu8, scales) > 127 + FOLD_HEADROOM;
        }
    }
    return !movemask(is_too_large);
}
#endif

INLINE void decode_quad(subpanel w, i64 block, int quad, operand out[2]) {
    vu16 pairs[2];
    decode_pairs(w, block, quad, pairs);
#if FOLDS_SCALES
    fold_scales(w, block, pairs);
#endif
    UNROLL
    for (int i = 0; i < 2; i++) {
        out[i].pairs = pairs[i];
#if SPARSE
        static const u32 each_twice[4] = {0x01010000, 0x05050404, 0x09090808, 0x0d0d0c0c};
        const vu8 positions = load_positions(w, block, quad);
        out[i].x_bytes =
            shuffle_bytes(positions + positions, splat_16_bytes(each_twice) + (u8)(2 * i)) |
            (vu8)splat_int(0x01000100);
#endif
    }
}

INLINE void predecode_span(subpanel tile, i64 span, predecoded_span *out) {
    ROLLED
    for (int v = 0; v < NR_VECTORS; v++) {
        const subpanel w = subpanel_of_tile(tile, v);
        UNROLL
        for (int quad = 0; quad < BLOCK_QUADS; quad++) {
            operand weights[2];
            decode_quad(w, span, quad, weights);
            out->operands[2 * quad][v] = weights[0];
            out->operands[2 * quad + 1][v] = weights[1];
        }
#if SCALES_SUMS
        out->scales[v] = load_scales(w, span, 0);
#endif
    }
}

INLINE vf32 add_products(vf32 sum, operand weights, const packed_x_block *x, int pair) {
#if SPARSE
    const vu8 four = (vu8)((vu64){0} + UNALIGNED(u64, x->values + 4 * pair));
    return dot_bf16(sum, weights.pairs, (vu16)shuffle_bytes(four, weights.x_bytes));
#else
    return dot_bf16(sum, weights.pairs, (vu16)splat_int(UNALIGNED(i32, x->values + 2 * pair)));
#endif
}

typedef struct {
    vf32 chains[CHAINS][MR][NR_VECTORS];
} register_tile;

INLINE void multiply_quad(int mr, subpanel tile, i64 span, int quad,
                          const predecoded_span *predecoded, const packed_x_block *x,
                          register_tile *sums) {
    operand weights[NR_VECTORS][2];
    UNROLL
    for (int v = 0; v < (PREDECODE ? 0 : NR_VECTORS); v++)
        decode_quad(subpanel_of_tile(tile, v), span, quad, weights[v]);
    UNROLL
    for (int pair = 2 * quad; pair < 2 * quad + 2; pair++) {
        UNROLL
        for (int i = 0; i < mr * NR_VECTORS; i++) {
            const int m = i / NR_VECTORS, v = i % NR_VECTORS;
            vf32 *sum = &sums->chains[pair % CHAINS][m][v];
            *sum =
                add_products(*sum, PREDECODE ? predecoded->operands[pair][v] : weights[v][pair % 2],
                             &x[m], pair);
        }
    }
}

INLINE vf32 scales_of_span(subpanel tile, i64 span, const predecoded_span *predecoded, int v) {
#if SCALES_SUMS
    return PREDECODE ? predecoded->scales[v] : load_scales(subpanel_of_tile(tile, v), span, 0);
#elif FOLDS_SCALES
    (void)predecoded;
    return unfolded_scales(subpanel_of_tile(tile, v), span);
#else
    (void)tile, (void)span, (void)predecoded, (void)v;
    return splat(1);
#endif
}

/* The end of the spans from `span` on whose sum takes one scale, within the KC block. */
INLINE i64 end_of_group(subpanel tile, i64 span, i64 last) {
#if FOLDS_SCALES
    return folds_whole_scales(tile, span, last) ? last : span + 1;
#else
    enum { GROUP_SPANS = GROUP_K ? GROUP_K / SPAN_K : 1 };
    (void)tile;
    if (SCALES_SUMS && GROUP_K == SPAN_K)
        return span + 1;
    return SCALES_SUMS ? min_i64((i64)((u64)span / GROUP_SPANS + 1) * GROUP_SPANS, last) : last;
#endif
}

INLINE void microkernel(int mr, subpanel tile, i64 first, i64 last, prefetcher *prefetch,
                        const predecoded_span *predecoded, const packed_x_block *x,
                        vf32 accumulators[][NR_VECTORS]) {
    ROLLED
    for (i64 span = first; span < last;) {
        register_tile sums = {0};
        const i64 end = end_of_group(tile, span, last);
        ROLLED
        do {
            prefetch_span(tile, span, prefetch, x);
            UNROLL
            for (int quad = 0; quad < BLOCK_QUADS; quad++)
                multiply_quad(mr, tile, span, quad, predecoded, x, &sums);
            x += MR;
            predecoded += PREDECODE;
        } while (++span < end);
        UNROLL
        for (int i = 0; i < mr * NR_VECTORS; i++) {
            const int m = i / NR_VECTORS, v = i % NR_VECTORS;
            vf32 sum = sums.chains[0][m][v];
            UNROLL
            for (int chain = 1; chain < CHAINS; chain++)
                sum += sums.chains[chain][m][v];
            accumulators[m][v] = multiply_add(
                sum, scales_of_span(tile, span - 1, predecoded - PREDECODE, v), accumulators[m][v]);
        }
    }
}
