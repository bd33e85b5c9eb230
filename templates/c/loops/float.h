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
        else if (SCALE_EARLY)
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

/* `code` counts the stored columns of the span. */
INLINE vf32 add_product(vf32 sum, operand weights, const record *x, int code) {
#if SPARSE
    const vf32 inputs = pick_from_four(splat_16_bytes(x->values + code / 2 * 4), weights.positions);
#else
    const vf32 inputs = splat(x->values[code]);
#endif
    sum = multiply_add(weights.values, inputs, sum);
    PIN(sum);
    return sum;
}

#if STAGED
INLINE void multiply_span(int rows, strip tile, i64 span, const staged_span *staged,
                          const record *x, vf32 sums[][TILE_VECTORS]) {
    (void)tile, (void)span;
    UNROLL
    for (int code = 0; code < BLOCK_CODES; code++) {
        UNROLL
        for (int r = 0; r < rows; r++) {
            UNROLL
            for (int v = 0; v < TILE_VECTORS; v++)
                sums[r][v] = add_product(sums[r][v], staged->columns[code][v], &x[r], code);
        }
    }
}
#else
/* A strip at a time, because a decoded quad takes four registers. */
INLINE void multiply_span(int rows, strip tile, i64 span, const staged_span *staged,
                          const record *x, vf32 sums[][TILE_VECTORS]) {
    (void)staged;
    UNROLL
    for (int quad = 0; quad < BLOCK_QUADS; quad++) {
        UNROLL
        for (int v = 0; v < TILE_VECTORS; v++) {
            operand four[4];
            decode_quad(strip_of_tile(tile, v), span, quad, four);
            UNROLL
            for (int i = 0; i < 4; i++) {
                UNROLL
                for (int r = 0; r < rows; r++)
                    sums[r][v] = add_product(sums[r][v], four[i], &x[r], 4 * quad + i);
            }
        }
    }
}
#endif

/* Adds spans first to last - 1 to the totals of `rows` rows of X, a constant. Summing each stage
 * apart also keeps the rounding error of a long row small. */
INLINE void multiply_stage(int rows, strip tile, i64 first, i64 last, i64 pass,
                           const staged_span *staged, const record *x,
                           vf32 totals[][TILE_VECTORS]) {
    vf32 sums[TILE_ROWS][TILE_VECTORS];
    UNROLL
    for (int i = 0; i < rows * TILE_VECTORS; i++)
        sums[i / TILE_VECTORS][i % TILE_VECTORS] = (vf32){0};
    ROLLED
    for (i64 span = first; span < last; span++, x += TILE_ROWS, staged += STAGED) {
        prefetch_span(tile, span, pass);
        multiply_span(rows, tile, span, staged, x, sums);
    }
    UNROLL
    for (int i = 0; i < rows * TILE_VECTORS; i++)
        totals[i / TILE_VECTORS][i % TILE_VECTORS] += sums[i / TILE_VECTORS][i % TILE_VECTORS];
}
