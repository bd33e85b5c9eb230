/* Asks for operands before they are needed. Asking past their end is harmless.
 *
 * A kernel that passes over its weights once keeps PREFETCH_BYTES ahead in each panel's stream. One
 * that passes many times would wait for memory in the first pass and leave it idle in the rest. So
 * it is PACED: it keeps a whole stage ahead, and each pass asks for a share of that. */

#define SPAN_LINES (SPAN_BLOCKS * BLOCK_BYTES / LINE)
#define BYTES_AHEAD (PACED ? STAGE_SPANS * SPAN_LINES * LINE : PREFETCH_BYTES)
#define SCALE_BLOCKS_AHEAD (PACED ? STAGE_SPANS * SPAN_BLOCKS : 8)

/* Lines `first` to last - 1 of each span. */
typedef struct {
    i64 first, last;
} line_range;

INLINE line_range first_share(i64 rows) {
    const u32 passes = PACED ? (u32)(rows + TILE_ROWS - 1) / TILE_ROWS : 1;
    return (line_range){0, (SPAN_LINES + passes - 1) / passes};
}

INLINE line_range next_share(line_range share) {
    return PACED ? (line_range){share.last, smaller(2 * share.last - share.first, SPAN_LINES)}
                 : share;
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
    for (int at = 0; at < (TASK_ROWS > 16 ? TILE_ROWS * RECORD_BYTES : 0); at += LINE)
        __builtin_prefetch((const u8 *)(x + SPANS * TILE_ROWS) + at);
}

INLINE void prefetch_span(strip tile, i64 span, line_range share, const record *x) {
    prefetch_x(x);
    if (!BYTES_AHEAD || share.first == share.last)
        return;
    const i64 block = span * SPAN_BLOCKS;
#if PACED
    ROLLED
#else
    UNROLL
#endif
    for (i64 line = share.first; line < share.last; line++) {
        UNROLL
        for (int v = 0; v < TILE_VECTORS; v += PANEL_VECTORS)
            __builtin_prefetch(block_at(strip_of_tile(tile, v), block) + BYTES_AHEAD + line * LINE,
                               0, PACED ? 2 : 3);
    }
    UNROLL
    for (int v = 0; v < TILE_VECTORS; v += PANEL_VECTORS)
        prefetch_scales(strip_of_tile(tile, v), block + SCALE_BLOCKS_AHEAD);
}
