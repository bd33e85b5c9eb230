/* Turns a segment's integer sums into floats, with W's scales and offsets and X's scale.
 *
 * Each of those takes a multiplier from the products. With PARTIAL_SUMS, the results of RUN_SPANS
 * spans are added up in registers before they join the totals, so a scale that holds for the whole
 * run is DEFERRED to its end. */

#define W_SCALE_DEFERRED (DEFERRED_SCALE == 1)
#define X_SCALE_DEFERRED (DEFERRED_SCALE == 2)

#define SEGMENT_QUADS (SEGMENT_COLS / QUAD_COLS)

/* 2:4 operands have their zero points taken out already. */
#define LATE_ZERO_POINTS (ZERO_POINTS && !SPARSE)

/* What one strip's sums over one segment are corrected and multiplied by. */
typedef struct {
    vf32 scales;
#if FLOAT_OFFSETS
    vf32 offsets;
#elif LATE_ZERO_POINTS
    vi32 zero_points;
#endif
} factors;

INLINE factors decode_factors(strip tile, i64 span, int segment, int vector) {
    const strip rows = strip_of_tile(tile, vector);
    const i64 block = span * SPAN_BLOCKS + segment * SEGMENT_QUADS / BLOCK_QUADS;
    const int quad = segment * SEGMENT_QUADS % BLOCK_QUADS;
    factors out = {.scales = SCALE_EARLY ? load_scales(rows, block, quad) : splat(1)};
#if FLOAT_OFFSETS
    out.offsets = load_float_offsets(rows, block, quad);
#elif LATE_ZERO_POINTS
    out.zero_points = load_zero_points(rows, block, quad);
#endif
    return out;
}

/* Adds one segment's integer sums, for one row of X and one strip, to their total. */
INLINE vf32 add_segment(vf32 total, vi32 sums, factors own, const record *x, int segment) {
#if LATE_ZERO_POINTS
    sums -= own.zero_points * x->segments[segment].sum;
#endif
    const vf32 scales = W_SCALE_DEFERRED ? splat(1) : own.scales;
    vf32 value =
        X_SCALE_DEFERRED ? multiply_add(to_floats(sums), scales, total) : to_floats(sums) * scales;
#if FLOAT_OFFSETS
    value = multiply_add(own.offsets, splat(x->segments[segment].sum), value);
#endif
    if (!X_SCALE_DEFERRED)
        value = multiply_add(value, splat(x->segments[segment].scale), total);
    if (PARTIAL_SUMS) /* or the sum moves to another register, and must be copied back */
        PIN(value);
    return value;
}
