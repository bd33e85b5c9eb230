/* Signed bytes, for integer-valued weights and int8 activations. A square has a word for each row,
 * in units of BYTE_UNIT. */

#define Square uvec4[1]
#define Piece uvec4
#define Inputs uint
const uint SQUARE_PIECES = 1;

/* A code less any zero point may not fit a byte, so that is left for the sums to take out. With
 * 2:4 it cannot be left, but there it is always a code of under 8 bits. */
const bool OWES_OFFSETS = OFFSETS != 0 && SPARSE == 0;

/* What has been subtracted from each code. */
uvec4 centre_of(Scaling scaling) {
    return OWES_OFFSETS ? uvec4(CODE_BITS == 8 ? 128 : 0) : scaling.zero;
}

uvec4 quad_bytes(Block block, uint quad, Scaling scaling) {
    /* No byte carries: each is its difference plus 128, which is from 0 to 255. */
    if (IS_AFFINE != 0)
        return codes_of(block, quad) + (128 - centre_of(scaling)) * EACH_BYTE ^ 128 * EACH_BYTE;
    const mat4 rows = transpose(quad_values(block, quad, scaling.zero)) * (1 / BYTE_UNIT);
    return uvec4(pack_bytes(ivec4(rows[0])), pack_bytes(ivec4(rows[1])), pack_bytes(ivec4(rows[2])),
                 pack_bytes(ivec4(rows[3])));
}

Square decode_square(Block block, uint square, Scaling scaling) {
    const uvec4 bytes = quad_bytes(block, square >> SPARSE, scaling);
    if (SPARSE == 0)
        return Square(bytes);
    uvec4 first_at, second_at;
    positions_of(block, square, first_at, second_at);
    const uvec4 pairs = bytes >> square % 2 * 16;
    return Square((pairs & 0xff) << 8 * first_at | (pairs >> 8 & 0xff) << 8 * second_at);
}

Inputs load_inputs(uint token, uint quad) {
    return input_words[input_of(token) / 4 + quad];
}

#if USES_MATRICES
#define ELEMENT int8_t
#define PRODUCT int

layout(constant_id = 5) const uint MATRIX_TOKENS = 16;
layout(constant_id = 6) const uint MATRIX_ROWS = 16;
layout(constant_id = 7) const uint MATRIX_COLS = 16;

Inputs row_of(Square square, uint row) {
    return square[0][row];
}
#endif
