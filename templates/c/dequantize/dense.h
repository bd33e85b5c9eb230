/* Value map: f16, bf16 or f32, stored a column at a time. */

#define VALUE_UNIT 1.0f

INLINE void decode_floats(strip rows, i64 block, int quad, vf32 out[4]) {
    const int type = CODE_BITS == 32 ? F32 : EXPONENT_BITS == 5 ? F16 : BF16;
    UNROLL
    for (int i = 0; i < 4; i++) {
        const i64 element = (4 * quad + i) * PANEL_ROWS + rows.row;
        out[i] = load_vector(type, block_at(rows, block) + element * size_of_type(type));
    }
}
