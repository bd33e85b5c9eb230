/* The epilogue turns finished accumulators into outputs. It is the only code that stores them:
 *
 *     output = accumulator * channel scale + bias [+ addend] [+ the old output]
 *
 * All of that is in f32, and is rounded once to OUTPUT_TYPE. The addend is the first part's result
 * in a format that is a sum of two. The first part of any two-part format comes through here too,
 * to store f32 in the workspace, with no bias. */

/* A plain tile has all its channels, and neither of the last two terms. */
INLINE int is_plain_tile(const struct opscope_cpu_launch *launch, subpanel tile) {
    int is_plain = !launch->addend && !launch->accumulate;
    UNROLL
    for (int v = 0; v < NR_VECTORS; v++) {
        const subpanel w = subpanel_of_tile(tile, v);
        is_plain &= has_new_channels(w, v) && first_channel(w) + LANES <= SHAPE(w)->n;
    }
    return is_plain;
}

/* N, or a bound that shows the compiler that the vector is whole. */
INLINE i64 end_of_channels(int is_plain, subpanel w) {
    return is_plain ? first_channel(w) + LANES : SHAPE(w)->n;
}

/* The next tile's Y is worth prefetching if it comes soon, or if Y is too wide to stay cached. */
INLINE int prefetches_y(subpanel w) {
    return EARLY_EPILOGUE && (SHAPE(w)->k <= 128 || SHAPE(w)->n >= 4096);
}

/* Stores all of a plain tile's vectors, or else the one numbered `first`. `is_plain` is a constant,
 * which keeps every test out of the usual loop. */
INLINE void store_vectors(int is_plain, const struct opscope_cpu_launch *launch, subpanel tile,
                          int first, i64 first_token, i64 tokens,
                          vf32 (*accumulators)[NR_VECTORS]) {
    const struct opscope_cpu_launch args = *launch; /* a copy, which stores to Y cannot alias */
    const int count = is_plain ? NR_VECTORS : 1;
    vf32 scales[NR_VECTORS], bias[NR_VECTORS];
    UNROLL
    for (int v = 0; v < count; v++) {
        const subpanel w = subpanel_of_tile(tile, first + v);
        const i64 channel = first_channel(w), n = end_of_channels(is_plain, w);
        scales[v] = SCALE_IN_EPILOGUE ? load_scales(w, 0, 0) : splat(1);
        bias[v] = launch->bias ? load_partial(F32, launch->bias, channel, n) : splat(0);
    }
    ROLLED
    for (i64 token = first_token; token < first_token + tokens; token++, accumulators++) {
        const i64 row = row_of_token(args.output_rows, token);
        u8 *y = (u8 *)args.output + row * args.output_stride * size_of_type(OUTPUT_TYPE);
        UNROLL
        for (int v = 0; v < count; v++) {
            const subpanel w = subpanel_of_tile(tile, first + v);
            const i64 channel = first_channel(w), n = end_of_channels(is_plain, w);
            const vf32 sums = (*accumulators)[first + v];
            vf32 values = multiply_add(sums * DECODE_SCALE, scales[v], bias[v]);
            if (!is_plain && args.addend)
                values += load_partial(F32, args.addend + token * n, channel, n);
            if (!is_plain && args.accumulate)
                values += load_partial(OUTPUT_TYPE, y, channel, n);
            store_partial(OUTPUT_TYPE, y, channel, n, values);
            if (prefetches_y(w))
                __builtin_prefetch(y + channel * size_of_type(OUTPUT_TYPE) + LINE_BYTES, 0, 2);
        }
    }
}

/* Stores `tokens` rows of one tile of NR channels. */
INLINE void epilogue(const struct opscope_cpu_launch *launch, subpanel tile, int is_plain,
                     i64 first_token, i64 tokens, vf32 (*accumulators)[NR_VECTORS]) {
    if (is_plain) {
        store_vectors(1, launch, tile, 0, first_token, tokens, accumulators);
        return;
    }
    ROLLED
    for (int v = 0; v < NR_VECTORS; v++)
        if (has_new_channels(subpanel_of_tile(tile, v), v))
            store_vectors(0, launch, tile, v, first_token, tokens, accumulators);
}
