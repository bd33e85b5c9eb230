/* The entry points and the loops around the microkernel, which are the same for every format.
 *
 * A source computes Y[M,N] = X[M,K] W[N,K]^T for one format, and for one shape or any (launch.h). A
 * token is a row of X, and a channel is a row of W. W is packed ahead of time. PACK_X packs X into
 * the workspace, and GEMM then runs these loops, for GEMV too:
 *
 *     for each task: MC tokens by NR channels                GEMM; threads share out the tasks
 *         for each KC block of K                             sized for the L1 cache
 *             with PREDECODE, decode its NR x KC weights     macrokernel
 *             for each MR tokens                             one pass over those weights
 *                 accumulators += X[MR, KC] W[NR, KC]^T      microkernel
 *         Y = accumulators * scale + bias                    epilogue
 *
 * An entry point runs tasks first to last - 1 of its grid. It calls nothing outside this source and
 * keeps no state.
 *
 * A task's rows of Y are far apart, and often compete for one cache set, so storing them all at its
 * end stalls. With EARLY_EPILOGUE, each pass over the last KC block stores its own MR tokens, and
 * the next pass hides the wait. */

/* The last few tokens take a microkernel of half the height. */
#define HALF_MR ((MR + 1) / 2)

_Static_assert(sizeof(packed_x_block) == PACKED_X_BYTES, "the plan sizes the workspace by this");
_Static_assert(MC % MR == 0, "a task must be whole tiles");

/* One task is one token. */
ENTRY void PACK_X(const struct opscope_cpu_launch *launch, i64 first, i64 last) {
    const struct opscope_shape shape = *SHAPE_AT(&launch->shape); /* which no store can alias */
    const i64 spans = span_count(&shape);
    packed_x_block *packed_x = launch->output;
    /* The tokens that pad M to a multiple of MR are never stored, but stale bits could be
     * subnormal, and slow. They are zeroed before the packing, because MMLA interleaves pairs of
     * tokens, so an odd last token also writes into the first padding token. */
    for (i64 token = last; last == launch->m && token % MR; token++) {
        for (i64 span = 0; span < spans; span++) {
            volatile i32 *words = (i32 *)&packed_x[packed_x_index(&shape, token, span)];
            for (int i = 0; i < PACKED_X_BYTES / 4; i++)
                words[i] = 0;
        }
    }
    for (i64 token = first; token < last; token++) {
        vu8 tail[TAIL_K / LANES];
        RESERVE_STACK_SLOT(tail);
        const x_row row = x_row_at(launch, &shape, token, tail);
        packed_x_block *out = packed_x + packed_x_index(&shape, token, 0);
        ROLLED
        for (i64 k = 0; k < spans * SPAN_K; k += CHUNK_K)
            pack_chunk(row, k, end_of_range(row, k, CHUNK_K), out);
    }
}

/* Those of MR tokens. */
INLINE void clear_accumulators(vf32 (*accumulators)[NR_VECTORS]) {
    volatile vf32 *cleared = accumulators[0]; /* volatile, or this becomes memset */
    UNROLL
    for (int i = 0; i < MR * NR_VECTORS; i++)
        cleared[i] = (vf32){0};
}

/* Multiplies a task's tokens by the KC block that begins at span `first`. It is kept out of line,
 * so that the outer loops do not compete with it for registers. */
static __attribute__((noinline)) void macrokernel(const void *weights, u64 n_tile, i64 first,
                                                  i64 tokens, const packed_x_block *x,
                                                  vf32 (*restrict accumulators)[NR_VECTORS],
                                                  const struct opscope_cpu_launch *launch,
                                                  i64 first_token) {
    const struct opscope_shape shape = *SHAPE_AT(&launch->shape);
    const i64 spans = span_count(&shape);
    subpanel tile = first_subpanel(weights, &shape, n_tile);
#if TABLE_PLANES
    vu8 table_planes[4 * PLANE_PARTS];
#if INT16_DOT
    tile.table_scale = round_table_planes(tile, table_planes);
#else
    load_table_planes(tile, table_planes);
#endif
    tile.table_planes = table_planes;
#endif
    const i64 last =
        ALWAYS_MULTIPLE(MAX_SPANS, KC_SPANS) ? first + KC_SPANS : min_i64(first + KC_SPANS, spans);
    _Alignas(LINE_BYTES) predecoded_span predecoded[PREDECODE ? KC_SPANS : 1];
    if (LANES > 4) /* keeps the frame aligned, or spilled vectors straddle lines, and even pages */
        __asm__("" : "=m"(predecoded));
    ROLLED
    for (i64 span = first; span < (PREDECODE ? last : first); span++)
        predecode_span(tile, span, &predecoded[span - first]);

    const int is_plain = EARLY_EPILOGUE && is_plain_tile(launch, tile);
    x += first * MR;
    ROLLED
    for (prefetcher prefetch = start_prefetching(first, tokens); tokens > 0; tokens -= MR) {
        if (PREDECODE) /* or gcc reads a short KC block ahead of the loop, and spills a copy */
            __asm__("" : "+m"(predecoded));
        if (tokens > HALF_MR || HALF_MR == MR)
            microkernel(MR, tile, first, last, &prefetch, predecoded, x, accumulators);
        else
            microkernel(HALF_MR, tile, first, last, &prefetch, predecoded, x, accumulators);
        if (EARLY_EPILOGUE && last == spans) {
            epilogue(launch, tile, is_plain, first_token, min_i64(tokens, MR), accumulators);
            clear_accumulators(accumulators);
        }
        end_pass(&prefetch);
        first_token += MR;
        x += spans * MR;
        accumulators += MR;
    }
}

ENTRY void GEMM(const struct opscope_cpu_launch *launch, i64 first, i64 last) {
    const struct opscope_shape shape = *SHAPE_AT(&launch->shape);
    const i64 n_tiles = stream_panels(&shape) * PANEL_TILES;
    _Alignas(LINE_BYTES) vf32 accumulators[MC][NR_VECTORS];
    for (i64 task = first; task < last; task++) {
        const i64 first_token = task / n_tiles * MC;
        const i64 tokens = min_i64(launch->m - first_token, MC);
        const u64 n_tile = (u64)task % (u64)n_tiles;

        /* An early epilogue leaves them clear, and no later task has more tokens. */
        const i64 to_clear = EARLY_EPILOGUE && task > first ? 0 : tokens;
        ROLLED
        for (i64 token = 0; token < to_clear; token += MR)
            clear_accumulators(accumulators + token);
        const packed_x_block *x =
            (const packed_x_block *)launch->input + packed_x_index(&shape, first_token, 0);
        ROLLED
        for (i64 span = 0; span < span_count(&shape); span += KC_SPANS)
            macrokernel(launch->weights, n_tile, span, tokens, x, accumulators, launch,
                        first_token);
        const subpanel tile = first_subpanel(launch->weights, &shape, n_tile);
        if (!EARLY_EPILOGUE)
            epilogue(launch, tile, is_plain_tile(launch, tile), first_token, tokens, accumulators);
    }
}
