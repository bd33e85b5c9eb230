/* Software prefetch of W and packed X. A prefetch past their end is harmless.
 *
 * A kernel that makes one pass over its weights prefetches PREFETCH_BYTES ahead in each stream. One
 * that makes many would wait for memory in the first pass and leave it idle in the rest. So with
 * PACED_PREFETCH, each pass over a KC block prefetches a share of the next KC block. The shares are
 * consecutive, since memory serves a stream faster than the same lines at a stride. */

#define SPAN_LINES (SPAN_BLOCKS * BLOCK_BYTES / LINE_BYTES)
#define BYTES_AHEAD (PACED_PREFETCH ? KC_SPANS * SPAN_LINES * LINE_BYTES : PREFETCH_BYTES)

/* Where codes are read fast enough to be prefetched this far ahead, scales must be further still.
 */
#define IS_FAR_AHEAD (PREFETCH_BYTES >= 4096)
#define SCALE_BLOCKS_AHEAD (PACED_PREFETCH ? KC_SPANS * SPAN_BLOCKS : IS_FAR_AHEAD ? 64 : 8)

/* With PARTIAL_SUMS the accumulators are seldom touched, and in 16 bits X is half the size. L1
 * then has room for the next KC block too, and the hardware prefetcher does well enough on X. */
#define L1_HAS_ROOM (PARTIAL_SUMS || BF16_DOT || (INT16_DOT && LANES == 16))
#define LOCALITY (PACED_PREFETCH && !L1_HAS_ROOM ? 2 : 3)
#define X_BYTES_AHEAD (MC > 16 && !L1_HAS_ROOM ? MR * PACKED_X_BYTES : 0)

typedef struct {
    i64 next;       /* where this pass's share continues, in bytes from the start of a panel */
    i64 lines;      /* to prefetch with each span, in this pass */
    i64 lines_left; /* the same, for this pass and the later ones together */
} prefetcher;

INLINE prefetcher start_prefetching(i64 first_span, i64 tokens) {
    const u32 passes = (u32)(tokens + MR - 1) / MR;
    return (prefetcher){first_span * SPAN_LINES * LINE_BYTES, (SPAN_LINES + passes - 1) / passes,
                        SPAN_LINES};
}

INLINE void end_pass(prefetcher *prefetch) {
    prefetch->lines_left -= prefetch->lines;
    prefetch->lines = min_i64(prefetch->lines, prefetch->lines_left);
}

INLINE void prefetch_scales(subpanel w, i64 block) {
    if (!GROUP_K)
        return;
    __builtin_prefetch(group_at(w, block, 0, SHAPE(w)->scales_at, SCALE_BYTES));
    if (OFFSETS)
        __builtin_prefetch(
            group_at(w, block, 0, SHAPE(w)->offsets_at, ZERO_POINTS ? 1 : SCALE_BYTES));
    if (!SUPER_BLOCK_K || !IS_FAR_AHEAD)
        return;
    __builtin_prefetch(super_block_at(w, block, SHAPE(w)->super_scales_at));
    if (OFFSETS)
        __builtin_prefetch(super_block_at(w, block, SHAPE(w)->super_offsets_at));
}

/* The same span of the next MR tokens, where MC tokens are too many to stay in the cache. */
INLINE void prefetch_x(subpanel tile, const packed_x_block *x) {
    UNROLL
    for (int offset = 0; offset < X_BYTES_AHEAD; offset += LINE_BYTES)
        __builtin_prefetch((const u8 *)(x + span_count(tile.shape) * MR) + offset);
}

INLINE void prefetch_span(subpanel tile, i64 span, prefetcher *prefetch, const packed_x_block *x) {
    prefetch_x(tile, x);
    const i64 lines = PACED_PREFETCH ? prefetch->lines : SPAN_LINES;
    if (!BYTES_AHEAD || !lines)
        return;
    const i64 block = span * SPAN_BLOCKS;
#if PACED_PREFETCH
    ROLLED
#else
    UNROLL
#endif
    for (i64 line = 0; line < lines; line++, prefetch->next += LINE_BYTES) {
        const i64 ahead = BYTES_AHEAD + (PACED_PREFETCH ? prefetch->next : line * LINE_BYTES);
        UNROLL
        for (int v = 0; v < NR_VECTORS; v += PANEL_VECTORS)
            __builtin_prefetch(block_at(subpanel_of_tile(tile, v), PACED_PREFETCH ? 0 : block) +
                                   ahead,
                               0, LOCALITY);
    }
    UNROLL
    for (int v = 0; v < NR_VECTORS; v += PANEL_VECTORS)
        prefetch_scales(subpanel_of_tile(tile, v), block + SCALE_BLOCKS_AHEAD);
}
