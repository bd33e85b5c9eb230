/* f32 operands, which serve every format on every device. */

#define Square mat4
#define Piece vec4 /* what indexing a square gives */
#define Inputs vec4
#define Partial vec4
const uint SQUARE_PIECES = 4;

/* A weight that many tokens share is cheaper to scale than their sums, and needs no second set of
 * them. A float offset cannot wait either, since with 2:4 it belongs to only half the columns. */
const bool SCALES_WEIGHTS = SHARES_WEIGHTS != 0 || OFFSETS == FLOAT_OFFSETS || SCALE_BYTES == 0;

Square decode_square(Block block, uint square, Scaling scaling) {
    return float_square(block, square, scaling, SCALES_WEIGHTS);
}

Inputs load_inputs(uint token, uint quad) {
    if (INPUT_TYPE == F32)
        return uintBitsToFloat(input_quads[input_of(token) / 16 + quad]);
    return widen_quad(INPUT_TYPE, input_pairs[input_of(token) / 8 + quad]);
}

Partial begin_span(vec4 sums) {
    return SCALES_WEIGHTS ? sums : vec4(0);
}

void multiply_add(inout Partial partial, Square weights, Inputs inputs) {
    UNROLL
    for (uint i = 0; i < 4; i++)
        partial = fma(weights[i], vec4(inputs[i]), partial);
}

vec4 end_span(vec4 sums, Partial partial, Scaling scaling, float input_scale) {
    return SCALES_WEIGHTS ? partial : fma(partial, scaling.scale, sums);
}
