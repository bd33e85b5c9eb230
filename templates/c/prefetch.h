/* Asks for weights before they are needed. Asking past their end is harmless. */

#define TILE_PANELS ((TILE_VECTORS + PANEL_VECTORS - 1) / PANEL_VECTORS)
#define SPAN_LINES (SPAN_BLOCKS * BLOCK_BYTES / LINE)

INLINE void prefetch_scales(strip rows, i64 block) {
    if (!GROUP_COLS)
        return;
    const i64 index = scale_index(rows, block, 0);
    __builtin_prefetch(rows.weights + SCALES_AT + index * SCALE_BYTES);
    if (OFFSETS)
        __builtin_prefetch(rows.weights + OFFSETS_AT + index * (ZERO_POINTS ? 1 : SCALE_BYTES));
}

/* A kernel that decodes as it multiplies keeps PREFETCH_BYTES ahead in each panel's stream.
 * A staged kernel reads a stage in one burst and then works on it for long, so each of its passes
 * over the stage asks for a share of the next, into the second-level cache. */
INLINE void prefetch_span(strip tile, i64 span, i64 pass) {
    if (!PREFETCH_BYTES)
        return;
    UNROLL
    for (int panel = 0; panel < TILE_PANELS; panel++) {
        const strip rows = strip_of_tile(tile, panel * PANEL_VECTORS);
#if STAGED
        const int passes = TASK_ROWS / TILE_ROWS, share = (SPAN_LINES + passes - 1) / passes;
        const u8 *next = block_at(rows, (span + STAGE_SPANS) * SPAN_BLOCKS);
        UNROLL
        for (int line = 0; line < share; line++)
            __builtin_prefetch(next + smaller(pass * share + line, SPAN_LINES - 1) * LINE, 0, 2);
#else
        (void)pass;
        const u8 *ahead = block_at(rows, span * SPAN_BLOCKS) + PREFETCH_BYTES;
        UNROLL
        for (int line = 0; line < SPAN_LINES; line++)
            __builtin_prefetch(ahead + line * LINE);
#endif
        prefetch_scales(rows, span * SPAN_BLOCKS + PREFETCH_BYTES / BLOCK_BYTES);
    }
}
