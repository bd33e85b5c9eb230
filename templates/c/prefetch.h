/* Asks for operands before they are needed. Asking past their end is harmless.
 *
 * A kernel that passes over its weights once keeps PREFETCH_BYTES ahead in each panel's stream. One
 * that passes many times would wait for memory in the first pass and leave it idle in the rest. So
 * it is PACED: it keeps a whole stage ahead, and each pass asks for a share of that. The shares are
 * consecutive, since memory serves a stream faster than the same lines at a stride. */

#define SPAN_LINES (SPAN_BLOCKS * BLOCK_BYTES / LINE)
#define BYTES_AHEAD (PACED ? STAGE_SPANS * SPAN_LINES * LINE : PREFETCH_BYTES)
#define SCALE_BLOCKS_AHEAD (PACED ? STAGE_SPANS * SPAN_BLOCKS : 8)

/* With PARTIAL_SUMS the totals are seldom touched, so the first-level cache has room for the next
 * stage too, and the processor fetches X well enough by itself. */
#define LOCALITY (PACED && !PARTIAL_SUMS ? 2 : 3)
#define X_BYTES_AHEAD (TASK_ROWS > 16 && !PARTIAL_SUMS ? TILE_ROWS * RECORD_BYTES : 0)

typedef struct {
    i64 next;  /* where its share goes on, in bytes from the start of a panel */
    i64 lines; /* to ask for with each span, in this pass */
    i64 left;  /* likewise, in this pass and the later ones together */
} prefetcher;

INLINE prefetcher start_prefetching(i64 first_span, i64 rows) {
    const u32 passes = (u32)(rows + TILE_ROWS - 1) / TILE_ROWS;
    return (prefetcher){first_span * SPAN_LINES * LINE, (SPAN_LINES + passes - 1) / passes,
                        SPAN_LINES};
}

INLINE void end_pass(prefetcher *pace) {
    pace->left -= pace->lines;
    pace->lines = smaller(pace->lines, pace->left);
}

INLINE void prefetch_scales(strip rows, i64 block) {
    if (!GROUP_COLS)
        return;
    const i64 index = scale_index(rows, block, 0);
    __builtin_prefetch(rows.weights + SCALES_AT + index * SCALE_BYTES);
    if (OFFSETS)
        __builtin_prefetch(rows.weights + OFFSETS_AT + index * (ZERO_POINTS ? 1 : SCALE_BYTES));
}

/* The same span of the next rows of X, where a task's rows are too many to stay in the cache. */
INLINE void prefetch_x(const record *x) {
    UNROLL
    for (int at = 0; at < X_BYTES_AHEAD; at += LINE)
        __builtin_prefetch((const u8 *)(x + SPANS * TILE_ROWS) + at);
}

INLINE void prefetch_span(strip tile, i64 span, prefetcher *pace, const record *x) {
    prefetch_x(x);
    const i64 lines = PACED ? pace->lines : SPAN_LINES;
    if (!BYTES_AHEAD || !lines)
        return;
    const i64 block = span * SPAN_BLOCKS;
#if PACED
    ROLLED
#else
    UNROLL
#endif
    for (i64 line = 0; line < lines; line++, pace->next += LINE) {
        const i64 ahead = BYTES_AHEAD + (PACED ? pace->next : line * LINE);
        UNROLL
        for (int v = 0; v < TILE_VECTORS; v += PANEL_VECTORS)
            __builtin_prefetch(block_at(strip_of_tile(tile, v), PACED ? 0 : block) + ahead, 0,
                               LOCALITY);
    }
    UNROLL
    for (int v = 0; v < TILE_VECTORS; v += PANEL_VECTORS)
        prefetch_scales(strip_of_tile(tile, v), block + SCALE_BLOCKS_AHEAD);
}
