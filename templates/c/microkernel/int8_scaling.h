/* Dequantizes a segment's integer sums, with W's scales and offsets and X's scale.
 *
 * Each of those costs a multiply, on the same pipes as the products. With PARTIAL_SUMS, the results
 * of FLUSH_SPANS spans are added up in registers before they are flushed to the accumulators, so a
 * scale that is constant over those spans can be deferred to the flush. With SCALES_AS_EXPONENTS,
 * W's scales are powers of two, and are applied on other pipes. */

#define W_SCALE_DEFERRED (DEFERRED_SCALE == 1)
#define X_SCALE_DEFERRED (DEFERRED_SCALE == 2)

#define SEGMENT_QUADS (SEGMENT_K / QUAD_K)

/* 2:4 operands have had their zero points subtracted already. */
#define ZERO_POINTS_AFTER_SUM (ZERO_POINTS && !SPARSE)

/* W's quantization parameters for one segment of one subpanel. */
typedef struct {
    vf32 scales;
#if FLOAT_OFFSETS
    vf32 offsets;
#elif ZERO_POINTS_AFTER_SUM
    vi32 zero_points;
#endif
} w_qparams;

INLINE w_qparams decode_qparams(subpanel tile, i64 span, int segment, int vector) {
    const subpanel w = subpanel_of_tile(tile, vector);
    const i64 block = span * SPAN_BLOCKS + segment * SEGMENT_QUADS / BLOCK_QUADS;
    const int quad = segment * SEGMENT_QUADS % BLOCK_QUADS;
    w_qparams out = {.scales = SCALE_IN_MAINLOOP ? load_scales(w, block, quad) : splat(1)};
#if SCALES_AS_EXPONENTS
    out.scales = exponents_of(out.scales);
#endif
#if FLOAT_OFFSETS
    out.offsets = load_float_offsets(w, block, quad);
#elif ZERO_POINTS_AFTER_SUM
    out.zero_points = load_zero_points(w, block, quad);
#endif
    return out;
}

/* Adds one segment's integer sums, for one token and one subpanel, to their accumulator. */
INLINE vf32 accumulate_segment(vf32 accumulator, vi32 sums, w_qparams qparams,
                               const packed_x_block *x, int segment) {
#if ZERO_POINTS_AFTER_SUM
    sums -= qparams.zero_points * x->segments[segment].sum;
#endif
#if SCALES_AS_EXPONENTS
    vf32 value = scale_by_exponents(to_floats(sums), qparams.scales);
#else
    const vf32 scales = W_SCALE_DEFERRED ? splat(1) : qparams.scales;
    vf32 value = X_SCALE_DEFERRED ? multiply_add(to_floats(sums), scales, accumulator)
                                  : to_floats(sums) * scales;
#endif
#if FLOAT_OFFSETS
    if (X_SCALE_DEFERRED)
        VALUE_BARRIER(value);
    value = multiply_add(qparams.offsets, splat(x->segments[segment].sum), value);
#endif
    if (!X_SCALE_DEFERRED)
        value = multiply_add(value, splat(x->segments[segment].scale), accumulator);
    if (PARTIAL_SUMS) /* or the sum moves to another register, and must be copied back */
        VALUE_BARRIER(value);
    return value;
}
