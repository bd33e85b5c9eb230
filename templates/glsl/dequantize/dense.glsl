/* f32, f16 and bf16. */

void fill_table() {}

mat4 quad_values(Block block, uint quad, uvec4 zero) {
    if (CODE_BITS == 32)
        return mat4(uintBitsToFloat(line_of(block, 4 * quad)),
                    uintBitsToFloat(line_of(block, 4 * quad + 1)),
                    uintBitsToFloat(line_of(block, 4 * quad + 2)),
                    uintBitsToFloat(line_of(block, 4 * quad + 3)));
    const uint type = EXPONENT_BITS == 5 ? F16 : BF16;
    const mat2x4 first = widen_halves(type, line_of(block, 2 * quad));
    const mat2x4 second = widen_halves(type, line_of(block, 2 * quad + 1));
    return mat4(first[0], first[1], second[0], second[1]);
}
