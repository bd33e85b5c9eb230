/* Reads scales and offsets. */

#define ZERO_POINTS (OFFSETS == 1)
#define FLOAT_OFFSETS (OFFSETS == 2)

/* A scale that covers a whole row can wait until the sum is complete, unless an offset is added
 * after it. */
#define SCALE_EARLY (GROUP_COLS || FLOAT_OFFSETS)
#define SCALE_LATE (SCALE_BYTES && !SCALE_EARLY)

/* The index of the strip's first scale for the columns of a quad. */
INLINE i64 scale_index(strip rows, i64 block, int quad) {
    const u64 group_cols = GROUP_COLS ? GROUP_COLS : BLOCKS * BLOCK_COLS;
    /* Leaving out the quad where it cannot matter lets a block's quads share one load. */
    const u64 col = (u64)(block * BLOCK_COLS + (group_cols % BLOCK_COLS ? quad * QUAD_COLS : 0));
    return (rows.panel * GROUPS + (GROUP_COLS ? (i64)(col / group_cols) : 0)) * PANEL_ROWS +
           rows.row;
}

INLINE vi32 load_bytes(const u8 *address) {
    return __builtin_convertvector(AT(lane_bytes, address), vi32);
}

/* Where the outer level of a strip's scales is, in bytes from the start of its section. */
INLINE i64 outer_place(strip rows, i64 block) {
    const i64 group = (i64)((u64)block * BLOCK_COLS / (OUTER_COLS ? OUTER_COLS : 1));
    return ((rows.panel * OUTER_GROUPS + group) * PANEL_ROWS + rows.row) * 2;
}

/* A one-byte scale is a signed multiple of its outer scale if it has one, and else the exponent of
 * an f32. */
INLINE vf32 load_of_scale_type(strip rows, i64 block, int quad, i64 section, i64 outer_section) {
    const u8 *own = rows.weights + section + scale_index(rows, block, quad) * SCALE_BYTES;
    if (OUTER_COLS)
        return to_floats(__builtin_convertvector(AT(lane_signed_bytes, own), vi32)) *
               load_vector(F16, rows.weights + outer_section + outer_place(rows, block));
    if (SCALE_BYTES == 1)
        return (vf32)(load_bytes(own) << 23);
    return load_vector(SCALE_BYTES == 2 ? F16 : F32, own);
}

INLINE vf32 load_scales(strip rows, i64 block, int quad) {
    return load_of_scale_type(rows, block, quad, SCALES_AT, OUTER_SCALES_AT);
}

INLINE vf32 load_float_offsets(strip rows, i64 block, int quad) {
    return load_of_scale_type(rows, block, quad, OFFSETS_AT, OUTER_OFFSETS_AT);
}

INLINE vi32 load_zero_points(strip rows, i64 block, int quad) {
    return load_bytes(rows.weights + OFFSETS_AT + scale_index(rows, block, quad));
}
