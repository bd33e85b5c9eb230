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

/* A one-byte scale is the exponent of an f32. */
INLINE vf32 load_of_scale_type(const u8 *array, i64 index) {
    if (SCALE_BYTES == 1)
        return (vf32)(load_bytes(array + index) << 23);
    return load_vector(SCALE_BYTES == 2 ? F16 : F32, array + index * SCALE_BYTES);
}

INLINE vf32 load_scales(strip rows, i64 block, int quad) {
    return load_of_scale_type(rows.weights + SCALES_AT, scale_index(rows, block, quad));
}

INLINE vf32 load_float_offsets(strip rows, i64 block, int quad) {
    return load_of_scale_type(rows.weights + OFFSETS_AT, scale_index(rows, block, quad));
}

INLINE vi32 load_zero_points(strip rows, i64 block, int quad) {
    return load_bytes(rows.weights + OFFSETS_AT + scale_index(rows, block, quad));
}
