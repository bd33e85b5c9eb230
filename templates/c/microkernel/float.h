/* The inner loop for float operands: one activation is broadcast against a column of weights.
 * With 2:4, four activations are, and each weight picks its own. */

typedef struct {
    vf32 values;
#if SPARSE
    vi32 positions;
#endif
} operand;

typedef struct {
    operand columns[BLOCK_CODES][TILE_VECTORS];
} staged_span;

/* A multiply-add takes four cycles, so a tile with few sums keeps several of each in turn. Only the
 * widest vectors come with the registers, and the decoders, to start two in each cycle. */
#define SUMS_IN_FLIGHT (LANES == 16 ? 8 : 4)
#define CHAINS \
    (TILE_ROWS * TILE_VECTORS < SUMS_IN_FLIGHT ? SUMS_IN_FLIGHT / (TILE_ROWS * TILE_VECTORS) : 1)

_Static_assert(SPAN_BLOCKS == 1, "a span of floats is one block");

INLINE void decode_quad(strip rows, i64 block, int quad, operand out[4]) {
    vf32 values[4];
    decode_floats(rows, block, quad, values);
    UNROLL
    for (int i = 0; i < 4; i++) {
        if (ZERO_POINTS)
            values[i] -= to_floats(load_zero_points(rows, block, quad));
        if (FLOAT_OFFSETS)
            values[i] = multiply_add(values[i], load_scales(rows, block, quad),
                                     load_float_offsets(rows, block, quad));
        else if (SCALE_EARLY && !SCALES_SUMS)
            values[i] *= load_scales(rows, block, quad);
        out[i].values = values[i];
#if SPARSE
        out[i].positions = (vi32)load_positions(rows, block, quad) >> 8 * i;
#endif
    }
}

INLINE void stage_span(strip tile, i64 span, staged_span *out) {
    ROLLED
    for (int v = 0; v < TILE_VECTORS; v++) {
        UNROLL
        for (int quad = 0; quad < BLOCK_QUADS; quad++) {
            operand four[4];
            decode_quad(strip_of_tile(tile, v), span, quad, four);
            UNROLL
            for (int i = 0; i < 4; i++)
                out->columns[4 * quad + i][v] = four[i];
        }
    }
}

/* The activations that stored column `code` of the span may meet. Where a product can take a lane
 * as an operand, four columns are loaded at once and `held`. */
INLINE vf32 load_x(const record *x, int code, vf32 *held) {
    if (SPARSE)
        return (vf32)splat_16_bytes(x->values + code / 2 * 4);
    if (!BY_LANE)
        return splat(x->values[code]);
    if (code % 4 == 0) {
        *held = AT(vf32, x->values + code);
        PIN(*held);
    }
    return splat((*held)[code % 4]);
}

INLINE vf32 add_product(vf32 sum, operand weights, vf32 x) {
#if SPARSE
    x = pick_from_four(x, weights.positions);
#endif
    return multiply_add(weights.values, x, sum);
}

/* A lone row of X uses up a quad before it goes on to the next strip, which frees the registers for
 * more strips, and so for more streams. */
#define TURN_CODES (TILE_ROWS == 1 && !STAGED ? 4 : 1)

/* Dense values need not be loaded before their turn, which spares the registers. */
#define DECODES_BY_COLUMN (CODE_BITS > 8)

/* What a tile keeps in registers. */
typedef struct {
    vf32 chains[CHAINS][TILE_ROWS][TILE_VECTORS];
    operand quads[TILE_VECTORS][4];
    vf32 held[TILE_ROWS];
} tile_registers;

INLINE void multiply_operand(int r, int v, int code, const record *x, tile_registers *tile) {
    vf32 sum = add_product(tile->chains[code % CHAINS][r][v], tile->quads[v][code % 4],
                           load_x(&x[r], code, &tile->held[r]));
    PIN(sum);
    tile->chains[code % CHAINS][r][v] = sum;
}

/* The longer side of the tile streams past the shorter, which stays in registers.
 *
 * Compilers unroll before they drop dead code, in time that grows with the square of its size. So
 * the decoder stands outside the loops over rows, and `decodes` is a constant. */
INLINE void multiply_turn(int rows, int decodes, strip tile, i64 span, int first,
                          const staged_span *staged, const record *x, tile_registers *registers) {
    const int first_rows = rows < TILE_VECTORS && !BY_LANE ? rows : 1;
    UNROLL
    for (int v = 0; v < TILE_VECTORS; v++) {
        if (STAGED)
            registers->quads[v][first % 4] = staged->columns[first][v];
        else if (decodes)
            decode_quad(strip_of_tile(tile, v), span, first / 4, registers->quads[v]);
        UNROLL
        for (int i = 0; i < first_rows * TURN_CODES; i++)
            multiply_operand(i / TURN_CODES, v, first + i % TURN_CODES, x, registers);
    }
    UNROLL
    for (int i = first_rows * TILE_VECTORS; i < rows * TILE_VECTORS; i++)
        multiply_operand(i / TILE_VECTORS, i % TILE_VECTORS, first, x, registers);
}

INLINE void multiply_span(int rows, strip tile, i64 span, const staged_span *staged,
                          const record *x, tile_registers *registers) {
    UNROLL
    for (int first = 0; first < BLOCK_CODES; first += 4) {
        multiply_turn(rows, 1, tile, span, first, staged, x, registers);
        UNROLL
        for (int i = TURN_CODES; i < 4; i += TURN_CODES)
            multiply_turn(rows, DECODES_BY_COLUMN, tile, span, first + i, staged, x, registers);
    }
}

/* With SCALES_SUMS, a span's sums are multiplied by their scale, in place of each weight. */
INLINE void multiply_and_scale_span(int rows, strip tile, i64 span, const record *x,
                                    tile_registers *registers) {
    tile_registers unscaled = {0};
    multiply_span(rows, tile, span, 0, x, &unscaled);
    UNROLL
    for (int i = 0; i < CHAINS * rows * TILE_VECTORS; i++) {
        const int v = i % TILE_VECTORS, r = i / TILE_VECTORS % rows, c = i / TILE_VECTORS / rows;
        registers->chains[c][r][v] =
            multiply_add(unscaled.chains[c][r][v], load_scales(strip_of_tile(tile, v), span, 0),
                         registers->chains[c][r][v]);
    }
}

/* Adds spans first to last - 1 to the totals of `rows` rows of X, a constant. Summing each stage
 * apart also keeps the rounding error of a long row small. */
INLINE void multiply_stage(int rows, strip tile, i64 first, i64 last, prefetcher *pace,
                           const staged_span *staged, const record *x,
                           vf32 totals[][TILE_VECTORS]) {
    tile_registers registers = {0};
    ROLLED
    for (i64 span = first; span < last; span++, x += TILE_ROWS, staged += STAGED) {
        prefetch_span(tile, span, pace, x);
        if (SCALES_SUMS)
            multiply_and_scale_span(rows, tile, span, x, &registers);
        else
            multiply_span(rows, tile, span, staged, x, &registers);
    }
    UNROLL
    for (int i = 0; i < CHAINS * rows * TILE_VECTORS; i++) {
        const int v = i % TILE_VECTORS, r = i / TILE_VECTORS % rows;
        totals[r][v] += registers.chains[i / TILE_VECTORS / rows][r][v];
    }
}
