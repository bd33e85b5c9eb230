/* Reads rows of X, for both ways of preparing them.
 *
 * Prepared X is an array of records, each holding SPAN_COLS columns of one row, in the order that
 * MULTIPLY reads them: [tile of rows][span][row of the tile]. */

#define SPAN_COLS (SPAN_BLOCKS * BLOCK_COLS)
#define SPAN_QUADS (SPAN_BLOCKS * BLOCK_QUADS)

/* The last span may reach into the next panel, or the layout's slack. X is zero there. */
#define SPANS ((BLOCKS + SPAN_BLOCKS - 1) / SPAN_BLOCKS)
#define PADDED_COLS (SPANS * SPAN_COLS)

/* Whether a row can be read in whole vectors. Dense blocks can be shorter than one. */
#define IS_EVEN (COLS == PADDED_COLS && COLS % LANES == 0)

/* Columns that share an activation scale. */
#define X_SCALE_COLS (X_BLOCK_K ? X_BLOCK_K : PADDED_COLS)

/* Where the piece that begins at `col` ends, if the row is cut into pieces of `length` columns. */
INLINE i64 end_of_piece(i64 col, i64 length) {
    return PADDED_COLS % length ? smaller(col + length, PADDED_COLS) : col + length;
}

INLINE i64 record_index(i64 row, i64 span) {
    return (row / TILE_ROWS * SPANS + span) * TILE_ROWS + row % TILE_ROWS;
}

typedef struct {
    const u8 *weights, *values;
    i64 number;
} input_row;

INLINE input_row input_row_at(const struct opscope_launch *launch, i64 row) {
    const i64 row_bytes = launch->input_stride * size_of_type(INPUT_TYPE);
    return (input_row){launch->weights, (const u8 *)launch->input + row * row_bytes, row};
}

INLINE vf32 gather_input(input_row row, i64 col) {
    const u32 *columns = (const u32 *)(row.weights + COLUMNS_AT);
    vf32 floats = {0};
    lane_halves halves = {0};
    UNROLL
    for (int lane = 0; lane < LANES; lane++) {
        if (!IS_EVEN && col + lane >= COLS)
            continue;
        const u8 *picked = row.values + columns[col + lane] * size_of_type(INPUT_TYPE);
        if (INPUT_TYPE == F32)
            floats[lane] = AT(float, picked);
        else
            halves[lane] = AT(u16, picked);
    }
    return INPUT_TYPE == F32 ? floats : load_vector(INPUT_TYPE, &halves);
}

/* Columns from COLS on are zero. */
INLINE vf32 load_input(input_row row, i64 col) {
    vf32 values;
    if (GATHERED)
        values = gather_input(row, col);
    else if (IS_EVEN)
        values = load_vector(INPUT_TYPE, row.values + col * size_of_type(INPUT_TYPE));
    else
        values = load_within(INPUT_TYPE, row.values, col, COLS);
    if (COLUMN_SCALED)
        values *= load_within(F32, row.weights + COLUMN_SCALES_AT, col, COLS);
    return values;
}

/* The bits of the largest magnitude that each lane meets. */
INLINE vi32 lane_peaks(input_row row, i64 first, i64 last) {
    vi32 peak = {0};
    for (i64 col = first; col < last; col += LANES)
        peak = max_ints(peak, magnitude_bits(load_input(row, col)));
    return peak;
}

/* A block that holds a NaN or an infinity has a peak of NaN. */
INLINE vf32 peak_from_bits(vi32 peak) {
    return (vf32)(peak | (peak >= 0x7f800000));
}

/* Adding this to a float below 2^22 rounds it to the nearest even integer, which the sum's low
 * bits then hold. */
#define ROUNDER 0x1.8p23f

/* Zero where the scale is zero or NaN. Only a subnormal one is coarse enough to need the limits. */
INLINE vi32 round_to_int8(vf32 values, vf32 scale) {
    const vi32 rounded = (vi32)((vu32)(values / scale + ROUNDER) - (vu32)splat(ROUNDER));
    return max_ints(min_ints(rounded, splat_int(127)), splat_int(-127)) & (scale > 0);
}
