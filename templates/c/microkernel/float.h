/* The f32 microkernel. For each k, one activation is broadcast against a vector of dequantized
 * weights. With 2:4, four activations are broadcast, or a vector of 16 is loaded, and each weight
 * picks its own. */

#define PICKS_FROM_16 (SPARSE && LANES == 16)

typedef struct {
    vf32 values;
#if SPARSE
    vi32 positions;
#endif
} operand;

struct predecoded_span {
    operand operands[BLOCK_CODES][NR_VECTORS];
};

/* An FMA takes four cycles, so a small tile splits each sum into several independent chains. Only
 * 512-bit vectors come with the registers, and the decoders, to start two FMAs in each cycle. */
#define FMAS_IN_FLIGHT (LANES == 16 ? 8 : 4)
#define CHAINS (MR * NR_VECTORS < FMAS_IN_FLIGHT ? FMAS_IN_FLIGHT / (MR * NR_VECTORS) : 1)

_Static_assert(SPAN_BLOCKS == 1, "a span of floats is one block");

INLINE void dequantize_quad(subpanel w, i64 block, int quad, operand out[4]) {
    vf32 values[4];
    dequantize_floats(w, block, quad, values);
    UNROLL
    for (int i = 0; i < 4; i++) {
        out[i].values = values[i];
#if SPARSE
        const i32 starts_of_fours = PICKS_FROM_16 ? 0x04040000 + quad % 2 * 0x08080808 : 0;
        out[i].positions = ((vi32)load_positions(w, block, quad) | starts_of_fours) >> 8 * i;
#endif
    }
}

INLINE void predecode_span(subpanel tile, i64 span, predecoded_span *out) {
    ROLLED
    for (int v = 0; v < NR_VECTORS; v++) {
        UNROLL
        for (int quad = 0; quad < BLOCK_QUADS; quad++) {
            operand weights[4];
            dequantize_quad(subpanel_of_tile(tile, v), span, quad, weights);
            UNROLL
            for (int i = 0; i < 4; i++)
                out->operands[4 * quad + i][v] = weights[i];
        }
    }
}

/* The activations for weight number `code` of the span. Where an FMA can take one lane as an
 * operand, four are loaded at once and kept in `x_vector`. */
INLINE vf32 load_x(const packed_x_block *x, int code, vf32 *x_vector) {
    if (PICKS_FROM_16)
        return UNALIGNED(vf32, x->values + code / 8 * 16);
    if (SPARSE)
        return (vf32)splat_16_bytes(x->values + code / 2 * 4);
    if (!BY_LANE)
        return splat(x->values[code]);
    if (code % 4 == 0) {
        *x_vector = UNALIGNED(vf32, x->values + code);
        VALUE_BARRIER(*x_vector);
    }
    return splat((*x_vector)[code % 4]);
}

INLINE vf32 add_product(vf32 sum, operand weights, vf32 x) {
#if PICKS_FROM_16
    x = pick_from_sixteen(x, weights.positions);
#elif SPARSE
    x = pick_from_four(x, weights.positions);
#endif
    return multiply_add(weights.values, x, sum);
}

/* A GEMV finishes a quad before it moves to the next vector of channels. That frees registers for a
 * wider tile, and so for more memory streams. */
#define INNER_CODES (MR == 1 && !PREDECODE ? 4 : 1)

/* Dense weights are loaded only as they are needed, which saves registers. */
#define DECODE_EACH_CODE (CODE_BITS > 8)

typedef struct {
    vf32 chains[CHAINS][MR][NR_VECTORS];
    operand quads[NR_VECTORS][4];
    vf32 x_vectors[MR];
} register_tile;

INLINE void multiply_operand(int m, int v, int code, const packed_x_block *x,
                             register_tile *registers) {
    vf32 sum = add_product(registers->chains[code % CHAINS][m][v], registers->quads[v][code % 4],
                           load_x(&x[m], code, &registers->x_vectors[m]));
    VALUE_BARRIER(sum);
    registers->chains[code % CHAINS][m][v] = sum;
}

/* The outer products for INNER_CODES weights of each channel, from number `code` on. The longer
 * side of the tile streams past the shorter, which stays in registers.
 *
 * Compilers unroll before they drop dead code, in time that grows with the square of its size. So
 * the decoder stands outside the loops over tokens, and `decodes` is a constant. */
INLINE void outer_product(int mr, int decodes, subpanel tile, i64 span, int code,
                          const predecoded_span *predecoded, const packed_x_block *x,
                          register_tile *registers) {
    const int inner_tokens = mr < NR_VECTORS && !BY_LANE ? mr : 1;
    UNROLL
    for (int v = 0; v < NR_VECTORS; v++) {
        if (PREDECODE)
            registers->quads[v][code % 4] = predecoded->operands[code][v];
        else if (decodes)
            dequantize_quad(subpanel_of_tile(tile, v), span, code / 4, registers->quads[v]);
        UNROLL
        for (int i = 0; i < inner_tokens * INNER_CODES; i++)
            multiply_operand(i / INNER_CODES, v, code + i % INNER_CODES, x, registers);
    }
    UNROLL
    for (int i = inner_tokens * NR_VECTORS; i < mr * NR_VECTORS; i++)
        multiply_operand(i / NR_VECTORS, i % NR_VECTORS, code, x, registers);
}

INLINE void multiply_span(int mr, subpanel tile, i64 span, const predecoded_span *predecoded,
                          const packed_x_block *x, register_tile *registers) {
    UNROLL
    for (int code = 0; code < BLOCK_CODES; code += 4) {
        outer_product(mr, 1, tile, span, code, predecoded, x, registers);
        UNROLL
        for (int i = INNER_CODES; i < 4; i += INNER_CODES)
            outer_product(mr, DECODE_EACH_CODE, tile, span, code + i, predecoded, x, registers);
    }
}

/* With SCALE_AFTER_SUM, a group's scale multiplies the span's sums instead of each weight. */
INLINE void multiply_and_scale_span(int mr, subpanel tile, i64 span, const packed_x_block *x,
                                    register_tile *registers) {
    register_tile unscaled = {0};
    multiply_span(mr, tile, span, 0, x, &unscaled);
    UNROLL
    for (int i = 0; i < CHAINS * mr * NR_VECTORS; i++) {
        const int v = i % NR_VECTORS, m = i / NR_VECTORS % mr, c = i / NR_VECTORS / mr;
        registers->chains[c][m][v] =
            multiply_add(unscaled.chains[c][m][v], load_scales(subpanel_of_tile(tile, v), span, 0),
                         registers->chains[c][m][v]);
    }
}

/* Each KC block is summed from zero, which also keeps the rounding error small for a large K. */
INLINE void microkernel(int mr, subpanel tile, i64 first, i64 last, prefetcher *prefetch,
                        const predecoded_span *predecoded, const packed_x_block *x,
                        vf32 accumulators[][NR_VECTORS]) {
    register_tile registers = {0};
    ROLLED
    for (i64 span = first; span < last; span++, x += MR, predecoded += PREDECODE) {
        prefetch_span(tile, span, prefetch, x);
        if (SCALE_AFTER_SUM)
            multiply_and_scale_span(mr, tile, span, x, &registers);
        else
            multiply_span(mr, tile, span, predecoded, x, &registers);
    }
    UNROLL
    for (int i = 0; i < CHAINS * mr * NR_VECTORS; i++) {
        const int v = i % NR_VECTORS, m = i / NR_VECTORS % mr;
        accumulators[m][v] += registers.chains[i / NR_VECTORS / mr][m][v];
    }
}
