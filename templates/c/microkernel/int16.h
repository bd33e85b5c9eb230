/* The int16 microkernel, for float weights and int16 activations. For each two values of k, a pair
 * of activations is broadcast against a vector of pairs of weights. X's codes are under 2^11, so a
 * span's 32 products fit a 32-bit sum, which is then scaled to f32.
 *
 * With TABLE_PLANES, W's lookup table is rounded to int16, and decoding looks that up. Any other
 * weights are rounded as they are predecoded, with a scale for each channel and span. */

#define SPAN_PAIRS (SPAN_K / 2)
#define HAS_SPAN_SCALES (GROUP_K || !TABLE_PLANES)

struct predecoded_span {
    vu16 pairs[SPAN_PAIRS][NR_VECTORS];
#if HAS_SPAN_SCALES
    vf32 scales[NR_VECTORS];
#endif
};

_Static_assert(SPAN_K == 32 && X_BLOCK_K == 32, "a span has one scale of X");
_Static_assert(TABLE_PLANES ? GROUP_K % SPAN_K == 0 : PREDECODE, "and one of W");

INLINE void predecode_span(subpanel tile, i64 span, predecoded_span *out) {
    ROLLED
    for (int v = 0; v < NR_VECTORS; v++) {
        const subpanel w = subpanel_of_tile(tile, v);
#if TABLE_PLANES
        UNROLL
        for (int quad = 0; quad < SPAN_QUADS; quad++) {
            vu16 pairs[2];
            decode_pairs(w, span, quad, pairs);
            out->pairs[2 * quad][v] = pairs[0];
            out->pairs[2 * quad + 1][v] = pairs[1];
        }
#if GROUP_K
        out->scales[v] = load_scales(w, span, 0);
#endif
#else
        out->scales[v] = round_span(w, span, &out->pairs[0][v], NR_VECTORS);
#endif
    }
}

INLINE void multiply_quad(int mr, subpanel tile, i64 span, int quad,
                          const predecoded_span *predecoded, const packed_x_block *x,
                          vi32 sums[MR][NR_VECTORS]) {
    vu16 weights[NR_VECTORS][2];
#if PREDECODE
    (void)tile, (void)span;
#else
    UNROLL
    for (int v = 0; v < NR_VECTORS; v++)
        decode_pairs(subpanel_of_tile(tile, v), span, quad, weights[v]);
#endif
    UNROLL
    for (int pair = 2 * quad; pair < 2 * quad + 2; pair++) {
        UNROLL
        for (int i = 0; i < mr * NR_VECTORS; i++) {
            const int m = i / NR_VECTORS, v = i % NR_VECTORS;
            const vu16 w_pairs = PREDECODE ? predecoded->pairs[pair][v] : weights[v][pair % 2];
            const vi32 x_pair = splat_int(UNALIGNED(i32, x[m].values + 2 * pair));
            vi32 sum = dot_halves(sums[m][v], (vi16)w_pairs, (vi16)x_pair);
            VALUE_BARRIER(sum);
            sums[m][v] = sum;
        }
    }
}

/* X's scale is a power of two. AVX-512 applies it on other pipes than the products'. */
INLINE vf32 accumulate_span(vf32 accumulator, vi32 sums, subpanel w, i64 span, int v,
                            const predecoded_span *predecoded, const packed_x_block *x) {
#if !HAS_SPAN_SCALES
    (void)w, (void)span, (void)v, (void)predecoded;
    return multiply_add(to_floats(sums), splat(x->scale), accumulator);
#else
#if LANES == 16
    const vf32 value = scale_by_exponents(to_floats(sums), exponents_of(splat(x->scale)));
#else
    const vf32 value = to_floats(sums) * x->scale;
#endif
    return multiply_add(value, PREDECODE ? predecoded->scales[v] : load_scales(w, span, 0),
                        accumulator);
#endif
}

INLINE void microkernel(int mr, subpanel tile, i64 first, i64 last, prefetcher *prefetch,
                        const predecoded_span *predecoded, const packed_x_block *x,
                        vf32 accumulators[][NR_VECTORS]) {
    vf32 partial_sums[MR][NR_VECTORS] = {0};
    ROLLED
    for (i64 span = first; span < last; span++, x += MR, predecoded += PREDECODE) {
        prefetch_span(tile, span, prefetch, x);
        vi32 sums[MR][NR_VECTORS] = {0};
        UNROLL
        for (int quad = 0; quad < SPAN_QUADS; quad++)
            multiply_quad(mr, tile, span, quad, predecoded, x, sums);
        UNROLL
        for (int i = 0; i < mr * NR_VECTORS; i++) {
            const int m = i / NR_VECTORS, v = i % NR_VECTORS;
            partial_sums[m][v] =
                accumulate_span(partial_sums[m][v], sums[m][v], subpanel_of_tile(tile, v), span, v,
                                predecoded, &x[m]);
        }
    }
    UNROLL
    for (int i = 0; i < mr * NR_VECTORS; i++) {
        const int m = i / NR_VECTORS, v = i % NR_VECTORS;
        accumulators[m][v] =
            multiply_add(partial_sums[m][v], splat(tile.table_scale), accumulators[m][v]);
    }
}
