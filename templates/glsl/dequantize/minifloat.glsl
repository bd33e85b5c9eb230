/* Dequantizes floats of 4 to 8 bits. */

const uint MANTISSA_BITS = CODE_BITS - 1 - EXPONENT_BITS;
const int BIAS = (1 << (EXPONENT_BITS - 1)) - 1;
const uint SIGN_BIT = 1u << (CODE_BITS - 1);

void fill_shared_lut() {}

/* Aligning a code to f32's fields would do, but GPUs may flush subnormals. So each is read as if it
 * were normal. A subnormal then comes out too large by its distance from the smallest normal. */
vec4 values_of(uvec4 codes) {
    const vec4 min_normal = vec4(uintBitsToFloat((128 - BIAS) << 23));
    const uvec4 fields = (codes & (SIGN_BIT - 1)) << (23 - MANTISSA_BITS);
    const vec4 normal = uintBitsToFloat(fields + ((127 - BIAS) << 23));
    const vec4 magnitudes = min(normal, 2 * normal - min_normal);
    uvec4 bits = floatBitsToUint(magnitudes);
    if (CODE_BITS == 8 && EXPONENT_BITS == 5) /* its top exponent is IEEE's */
        bits = mix(bits, fields | INFINITY_BITS, greaterThanEqual(fields, uvec4(31 << 23)));
    return uintBitsToFloat(bits | (codes & SIGN_BIT) << (32 - CODE_BITS));
}

mat4 dequantize_quad(CodeBlock code_block, uint quad, uvec4 zero) {
    const uvec4 codes = codes_of(code_block, quad);
    return mat4(values_of(codes), values_of(codes >> 8), values_of(codes >> 16),
                values_of(codes >> 24));
}
