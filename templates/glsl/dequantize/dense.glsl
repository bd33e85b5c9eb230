/* Converts f32, f16 and bf16 weights to f32. */

void fill_shared_lut() {}

mat4 dequantize_quad(CodeBlock code_block, uint quad, uvec4 zero) {
    if (CODE_BITS == 32)
        return mat4(uintBitsToFloat(line_of(code_block, 4 * quad)),
                    uintBitsToFloat(line_of(code_block, 4 * quad + 1)),
                    uintBitsToFloat(line_of(code_block, 4 * quad + 2)),
                    uintBitsToFloat(line_of(code_block, 4 * quad + 3)));
    const uint type = EXPONENT_BITS == 5 ? F16 : BF16;
    const mat2x4 first = widen_halves(type, line_of(code_block, 2 * quad));
    const mat2x4 second = widen_halves(type, line_of(code_block, 2 * quad + 1));
    return mat4(first[0], first[1], second[0], second[1]);
}
