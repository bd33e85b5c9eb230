/* Dequantizes integers by the magic-number trick. A code in the mantissa of 2^23 gives 2^23 plus
 * the code. That avoids int-to-float conversion, which many GPUs run at quarter rate. */

const uint TWO_TO_THE_23 = 0x4b000000u;

void fill_shared_lut() {}

/* Every dequantizer defines this. Column i is code i of the quad, for four channels, less its zero
 * point and not yet scaled. */
mat4 dequantize_quad(CodeBlock code_block, uint quad, uvec4 zero) {
    const uvec4 codes = codes_of(code_block, quad);
    precise mat4 values;
    UNROLL
    for (uint i = 0; i < 4; i++)
        values[i] = uintBitsToFloat(codes >> 8 * i & 0xff | TWO_TO_THE_23) -
                    uintBitsToFloat(zero | TWO_TO_THE_23);
    return values;
}
