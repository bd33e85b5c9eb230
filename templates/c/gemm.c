/* The outer loops, the same for every format.
 *
 * A task is TASK_ROWS rows of X by one tile of TILE_VECTORS strips of W. It walks K in stages that
 * fit the first-level cache, and passes over each stage once for each TILE_ROWS rows of X. A
 * STAGED kernel decodes the stage once beforehand; the others decode in registers on every pass.
 *
 * A task's rows of Y are far apart, and often compete for one set of the cache, so storing them all
 * at its end stalls. With EARLY_STORES, each pass of the last stage stores its own rows, and the
 * next pass hides the wait. */

/* A few rows left over take a tile of half the height. */
#define SHORT_ROWS ((TILE_ROWS + 1) / 2)

_Static_assert(sizeof(record) == RECORD_BYTES, "the plan sizes the workspace by RECORD_BYTES");
_Static_assert(TASK_ROWS % TILE_ROWS == 0 && TILE_PANELS <= PANELS, "the tile must fit");
_Static_assert(TILES == COLUMN_TASKS, "the plan must have a task for each tile");

/* One task is one row. */
ENTRY void PREPARE(const struct opscope_launch *launch, i64 first, i64 last) {
    record *records = launch->output;
    /* The rows that fill out the last tile are never stored, but stale bits could be subnormal,
     * and slow. They come first because, with PAIRED_ROWS, the last row has codes among them. */
    for (i64 row = last; last == launch->m && row % TILE_ROWS; row++) {
        for (i64 span = 0; span < SPANS; span++) {
            volatile i32 *words = (i32 *)&records[record_index(row, span)];
            for (int i = 0; i < RECORD_BYTES / 4; i++)
                words[i] = 0;
        }
    }
    for (i64 row = first; row < last; row++) {
        const input_row input = input_row_at(launch, row);
        record *out = records + record_index(row, 0);
        ROLLED
        for (i64 col = 0; col < PADDED_COLS; col += CHUNK_COLS)
            prepare_chunk(input, col, end_of_piece(col, CHUNK_COLS), out);
    }
}

INLINE void store_strip(int may_add, const struct opscope_launch *launch, i64 first_row, i64 rows,
                        strip weights, const vf32 *totals) {
    const i64 col = weights.panel * PANEL_ROWS + weights.row;
    const vf32 scales = SCALE_LATE ? load_scales(weights, 0, 0) : splat(1);
    const vf32 bias = launch->bias ? load_within(F32, launch->bias, col, ROWS) : splat(0);
    const struct opscope_launch own = *launch; /* which stores to Y cannot be thought to change */
    ROLLED
    for (i64 row = first_row; row < first_row + rows; row++, totals += TILE_VECTORS) {
        u8 *y = (u8 *)own.output + row * own.output_stride * size_of_type(OUTPUT_TYPE);
        vf32 values = multiply_add(*totals * VALUE_UNIT, scales, bias);
        if (may_add && own.addend)
            values += load_within(F32, own.addend + row * ROWS, col, ROWS);
        if (may_add && own.accumulate)
            values += load_within(OUTPUT_TYPE, y, col, ROWS);
        store_within(OUTPUT_TYPE, y, col, ROWS, values);
        if (EARLY_STORES && COLS <= 128) /* the next tile comes too soon to wait for memory */
            __builtin_prefetch(y + col * size_of_type(OUTPUT_TYPE) + LINE, 0, 2);
    }
}

INLINE void store_tile(const struct opscope_launch *launch, u64 tile, i64 first_row, i64 rows,
                       vf32 (*totals)[TILE_VECTORS]) {
    ROLLED
    for (int v = 0; v < TILE_VECTORS; v++) {
        const strip weights = strip_of_tile(first_strip(launch->weights, tile), v);
        if (!is_own_strip(weights, v))
            continue;
        if (launch->addend || launch->accumulate)
            store_strip(1, launch, first_row, rows, weights, &totals[0][v]);
        else
            store_strip(0, launch, first_row, rows, weights, &totals[0][v]);
    }
}

/* Kept out of line, so that the outer loops do not compete with it for registers. */
static __attribute__((noinline)) void multiply_rows(const void *weights, u64 number, i64 first,
                                                    i64 rows, const record *x,
                                                    vf32 (*restrict totals)[TILE_VECTORS],
                                                    const struct opscope_launch *launch,
                                                    i64 first_row) {
    const strip tile = first_strip(weights, number);
    const i64 last =
        SPANS % STAGE_SPANS ? smaller(first + STAGE_SPANS, SPANS) : first + STAGE_SPANS;
    _Alignas(LINE) staged_span staged[STAGED ? STAGE_SPANS : 1];
    if (LANES > 4) /* keeps the frame aligned, or spilled vectors straddle lines, and even pages */
        __asm__("" : "=m"(staged));
    ROLLED
    for (i64 span = first; span < (STAGED ? last : first); span++)
        stage_span(tile, span, &staged[span - first]);

    x += first * TILE_ROWS;
    ROLLED
    for (prefetcher pace = start_prefetching(first, rows); rows > 0; rows -= TILE_ROWS) {
        if (STAGED) /* or gcc reads a short stage once, ahead of the loop, and spills a copy */
            __asm__("" : "+m"(staged));
        if (rows > SHORT_ROWS || SHORT_ROWS == TILE_ROWS)
            multiply_stage(TILE_ROWS, tile, first, last, &pace, staged, x, totals);
        else
            multiply_stage(SHORT_ROWS, tile, first, last, &pace, staged, x, totals);
        if (EARLY_STORES && last == SPANS)
            store_tile(launch, number, first_row, smaller(rows, TILE_ROWS), totals);
        end_pass(&pace);
        first_row += TILE_ROWS;
        x += SPANS * TILE_ROWS;
        totals += TILE_ROWS;
    }
}

ENTRY void MULTIPLY(const struct opscope_launch *launch, i64 first, i64 last) {
    _Alignas(LINE) vf32 totals[TASK_ROWS][TILE_VECTORS];
    for (i64 task = first; task < last; task++) {
        const i64 first_row = task / TILES * TASK_ROWS;
        const i64 rows = smaller(launch->m - first_row, TASK_ROWS);
        const u64 tile = (u64)task % TILES;

        volatile vf32 *each = totals[0]; /* volatile, or clearing them becomes memset */
        for (i64 i = 0; i < (rows + TILE_ROWS - 1) / TILE_ROWS * TILE_ROWS * TILE_VECTORS; i++)
            each[i] = (vf32){0};
        const record *x = (const record *)launch->input + record_index(first_row, 0);
        ROLLED
        for (i64 span = 0; span < SPANS; span += STAGE_SPANS)
            multiply_rows(launch->weights, tile, span, rows, x, totals, launch, first_row);
        if (!EARLY_STORES)
            store_tile(launch, tile, first_row, rows, totals);
    }
}
