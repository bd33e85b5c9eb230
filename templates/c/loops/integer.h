/* The inner loop for integer operands and int8 activations.
 *
 * Four activations are broadcast against each row's quad, so no sum ever crosses lanes. Sums stay
 * narrow for as long as they provably fit, are widened once, and are scaled once a segment. */

#define SEGMENT_QUADS (SEGMENT_COLS / QUAD_COLS)

/* Each step adds two products to a narrow sum: 8 steps fit for 4-bit codes, and 1 for 8-bit. */
#define NARROW_STEPS (DOT_LIMIT / (2 * LARGEST_OPERAND * 127))

/* 2:4 operands have their zero points taken out already. */
#define LATE_ZERO_POINTS (ZERO_POINTS && !SPARSE)

typedef struct {
    operand quads[SPAN_QUADS][TILE_VECTORS];
} staged_span;

INLINE operand decode_in_span(strip tile, i64 span, int quad, int vector) {
    return decode_operand(strip_of_tile(tile, vector), span * SPAN_BLOCKS + quad / BLOCK_QUADS,
                          quad % BLOCK_QUADS);
}

INLINE void stage_span(strip tile, i64 span, staged_span *out) {
    UNROLL
    for (int quad = 0; quad < SPAN_QUADS; quad++) {
        UNROLL
        for (int v = 0; v < TILE_VECTORS; v++)
            out->quads[quad][v] = decode_in_span(tile, span, quad, v);
    }
}

/* Adds one segment's integer sums, for one row of X and one strip, to their total. */
INLINE vf32 add_segment(vf32 total, vi32 sums, strip rows, i64 span, int segment, const record *x) {
    const i64 block = span * SPAN_BLOCKS + segment * SEGMENT_QUADS / BLOCK_QUADS;
    const int quad = segment * SEGMENT_QUADS % BLOCK_QUADS;
    const vi32 x_sum = splat_int(x->segments[segment].sum);
    const vf32 x_scale = splat(x->segments[segment].scale);
    if (LATE_ZERO_POINTS)
        sums += (OPERAND_BIAS - load_zero_points(rows, block, quad)) * x_sum;
    else if (OPERAND_BIAS)
        sums += FLOAT_OFFSETS ? OPERAND_BIAS * x_sum : x_sum;
    vf32 value = to_floats(sums);
    if (SCALE_EARLY)
        value *= load_scales(rows, block, quad);
    if (FLOAT_OFFSETS)
        value = multiply_add(load_float_offsets(rows, block, quad), to_floats(x_sum), value);
    return multiply_add(value, x_scale, total);
}

INLINE void multiply_segment(int rows, strip tile, i64 span, int segment, const staged_span *staged,
                             const record *x, vf32 totals[][TILE_VECTORS]) {
    vdot narrow[TILE_ROWS][TILE_VECTORS];
    vi32 wide[TILE_ROWS][TILE_VECTORS];
    UNROLL
    for (int step = 0; step < SEGMENT_QUADS; step++) {
        const int quad = segment * SEGMENT_QUADS + step, is_last = step + 1 == SEGMENT_QUADS;
        operand weights[TILE_VECTORS];
        UNROLL
        for (int v = 0; v < TILE_VECTORS; v++)
            weights[v] = STAGED ? staged->quads[quad][v] : decode_in_span(tile, span, quad, v);
        UNROLL
        for (int r = 0; r < rows; r++) {
            const vi8 x_codes = load_x(&x[r], quad);
            UNROLL
            for (int v = 0; v < TILE_VECTORS; v++) {
                vdot sums = step % NARROW_STEPS ? narrow[r][v] : (vdot){0};
                sums = add_products(sums, weights[v], x_codes);
                if ((step + 1) % NARROW_STEPS && !is_last) {
                    PIN(sums);
                    narrow[r][v] = sums;
                    continue;
                }
                vi32 widened = dot_widen(sums) + (step < NARROW_STEPS ? (vi32){0} : wide[r][v]);
                PIN(widened);
                wide[r][v] = widened;
            }
        }
    }
    UNROLL
    for (int r = 0; r < rows; r++) {
        UNROLL
        for (int v = 0; v < TILE_VECTORS; v++)
            totals[r][v] =
                add_segment(totals[r][v], wide[r][v], strip_of_tile(tile, v), span, segment, &x[r]);
    }
}

/* Adds spans first to last - 1 to the totals of `rows` rows of X, a constant. */
INLINE void multiply_stage(int rows, strip tile, i64 first, i64 last, i64 pass,
                           const staged_span *staged, const record *x,
                           vf32 totals[][TILE_VECTORS]) {
    ROLLED
    for (i64 span = first; span < last; span++, x += TILE_ROWS, staged += STAGED) {
        prefetch_span(tile, span, pass);
        UNROLL
        for (int segment = 0; segment < SPAN_SEGMENTS; segment++)
            multiply_segment(rows, tile, span, segment, staged, x, totals);
    }
}
