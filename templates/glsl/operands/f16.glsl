/* f16 operands for cooperative matrices, used only where f16 holds both sides exactly. Products
 * are summed in f32. */

#define Square mat4
#define Inputs uvec2
#define ELEMENT float16_t
#define PRODUCT float

layout(constant_id = 2) const uint MATRIX_TOKENS = 16;
layout(constant_id = 3) const uint MATRIX_ROWS = 16;
layout(constant_id = 4) const uint MATRIX_COLS = 16;

Square decode_square(Block block, uint square, Scaling scaling) {
    return transpose(float_square(block, square, scaling, false));
}

Inputs row_of(Square square, uint row) {
    return uvec2(packHalf2x16(square[row].xy), packHalf2x16(square[row].zw));
}

Inputs load_inputs(uint token, uint quad) {
    return input_pairs[input_of(token) / 8 + quad];
}
