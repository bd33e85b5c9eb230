/* Value map: a table of f32 that is too long for shuffles, read a lane at a time. */

#define VALUE_UNIT 1.0f

INLINE void decode_floats(strip rows, i64 block, int quad, vf32 out[4]) {
    const i64 first_row = ROW_TABLES ? rows.panel * PANEL_ROWS + rows.row : 0;
    const float *tables = (const float *)(rows.weights + TABLES_AT) + (first_row << CODE_BITS);
    /* Through memory: a byte load is cheaper than an extraction. */
    const vu8 codes = load_codes(rows, block, quad);
    const volatile u8 *each = (const volatile u8 *)&codes;
    UNROLL
    for (int i = 0; i < 4; i++) {
        vf32 entries = {0};
        UNROLL
        for (int lane = 0; lane < LANES; lane++)
            entries[lane] = tables[(ROW_TABLES ? lane << CODE_BITS : 0) + each[4 * lane + i]];
        out[i] = entries;
    }
}
