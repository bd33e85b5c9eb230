/* The epilogue turns finished accumulators into outputs. It is the only code that stores them:
 *
 *     output = accumulator * channel scale + bias [+ addend] [+ the old output]
 *
 * All of that is in f32, and is rounded once to OUTPUT_TYPE. The addend is the first part's result
 * in a format that is a sum of two. The first part of any two-part format comes through here too,
 * to store f32 in the workspace, with no bias. */

/* `may_add` is a constant, which keeps the tests for the last two terms out of the usual loop. */
INLINE void subpanel_epilogue(int may_add, const struct opscope_cpu_launch *launch, i64 first_token,
                              i64 tokens, subpanel w, const vf32 *accumulators) {
    const i64 channel = w.panel * PANEL_N + w.channel, n = SHAPE(w)->n;
    const vf32 scales = SCALE_IN_EPILOGUE ? load_scales(w, 0, 0) : splat(1);
    const vf32 bias = launch->bias ? load_partial(F32, launch->bias, channel, n) : splat(0);
    const struct opscope_cpu_launch args = *launch; /* a copy, which stores to Y cannot alias */
    ROLLED
    for (i64 token = first_token; token < first_token + tokens;
         token++, accumulators += NR_VECTORS) {
        const i64 row = row_of_token(args.output_rows, token);
        u8 *y = (u8 *)args.output + row * args.output_stride * size_of_type(OUTPUT_TYPE);
        vf32 values = multiply_add(*accumulators * DECODE_SCALE, scales, bias);
        if (may_add && args.addend)
            values += load_partial(F32, args.addend + token * n, channel, n);
        if (may_add && args.accumulate)
            values += load_partial(OUTPUT_TYPE, y, channel, n);
        store_partial(OUTPUT_TYPE, y, channel, n, values);
        if (EARLY_EPILOGUE && MAX_K <= 128) /* the next tile comes too soon to wait for memory */
            __builtin_prefetch(y + channel * size_of_type(OUTPUT_TYPE) + LINE_BYTES, 0, 2);
    }
}

/* Stores `tokens` rows of one tile of NR channels. */
INLINE void epilogue(const struct opscope_cpu_launch *launch, subpanel tile, i64 first_token,
                     i64 tokens, vf32 (*accumulators)[NR_VECTORS]) {
    ROLLED
    for (int v = 0; v < NR_VECTORS; v++) {
        const subpanel w = subpanel_of_tile(tile, v);
        if (!has_new_channels(w, v))
            continue;
        if (launch->addend || launch->accumulate)
            subpanel_epilogue(1, launch, first_token, tokens, w, &accumulators[0][v]);
        else
            subpanel_epilogue(0, launch, first_token, tokens, w, &accumulators[0][v]);
    }
}
