/* Floats of 4 to 8 bits. */

const uint MANTISSA_BITS = CODE_BITS - 1 - EXPONENT_BITS;
const int BIAS = (1 << (EXPONENT_BITS - 1)) - 1;
const uint SIGN_BIT = 1u << (CODE_BITS - 1);

void fill_table() {}

#if FITS_F16
/* With its fields lined up on f16's, a code is its own value but for the difference in bias,
 * subnormals and E5M2's infinities included. This takes bytes 0 and 2. */
mat2x4 two_values(uvec4 codes) {
    const uint both = 0x00010001u;
    const uvec4 signs = (codes & SIGN_BIT * both) << (16 - CODE_BITS);
    const uvec4 magnitudes = (codes & (SIGN_BIT - 1) * both) << (10 - MANTISSA_BITS);
    return widen_halves(F16, signs | magnitudes) * float(1 << (15 - BIAS));
}
#else
/* The same trick on f32 would need subnormals, which GPUs flush. */
vec4 one_value(uvec4 codes) {
    const uvec4 magnitudes = codes & (SIGN_BIT - 1);
    const vec4 normal =
        uintBitsToFloat((magnitudes << (23 - MANTISSA_BITS)) + ((127 - BIAS) << 23));
    const bvec4 is_subnormal = lessThan(magnitudes, uvec4(1 << MANTISSA_BITS));
    const vec4 values = mix(normal, vec4(magnitudes) * LEAST_VALUE, is_subnormal);
    return uintBitsToFloat(floatBitsToUint(values) | (codes & SIGN_BIT) << (32 - CODE_BITS));
}

mat2x4 two_values(uvec4 codes) {
    return mat2x4(one_value(codes), one_value(codes >> 16));
}
#endif

mat4 quad_values(Block block, uint quad, uvec4 zero) {
    const uvec4 codes = codes_of(block, quad);
    const mat2x4 even = two_values(codes), odd = two_values(codes >> 8);
    return mat4(even[0], odd[0], even[1], odd[1]);
}
