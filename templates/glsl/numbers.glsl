/* Element types. All memory is 32-bit words, so no kernel needs 8-bit or 16-bit storage. */

#define F32 0
#define F16 1
#define BF16 2
#define S8 3

#define SIZE_OF(type) ((type) == F32 ? 4 : (type) == S8 ? 1 : 2)

const uint EACH_BYTE = 0x01010101u;
const uint MAGNITUDE_BITS = 0x7fffffffu, INFINITY_BITS = 0x7f800000u;

uint divide_up(uint count, uint unit) {
    return (count + unit - 1) / unit;
}

/* Vulkan lets unpackHalf2x16 flush subnormals, and small weights have such scales. */
vec2 widen_f16(uint pair) {
    const uvec2 halves = uvec2(pair, pair >> 16);
    const uvec2 magnitudes = floatBitsToUint(vec2(halves & 0x3ff) * (1.0 / (1 << 24)));
    const vec2 subnormals = uintBitsToFloat(magnitudes | (halves & 0x8000) << 16);
    return mix(unpackHalf2x16(pair), subnormals, equal(halves & 0x7c00, uvec2(0)));
}

vec2 widen_pair(uint type, uint pair) {
    return type == F16 ? widen_f16(pair) : uintBitsToFloat(uvec2(pair << 16, pair & 0xffff0000u));
}

vec4 widen_quad(uint type, uvec2 pairs) {
    return vec4(widen_pair(type, pairs.x), widen_pair(type, pairs.y));
}

/* The low halves of four words, and the high halves. */
mat2x4 widen_halves(uint type, uvec4 pairs) {
    return transpose(mat4x2(widen_pair(type, pairs.x), widen_pair(type, pairs.y),
                            widen_pair(type, pairs.z), widen_pair(type, pairs.w)));
}

/* Lavapipe's roundEven sends ties away from zero if its vectors are wider than the CPU's. */
float round_to_even(float value) {
    const float below = floor(value), rest = value - below;
    return below + float(rest > 0.5 || rest == 0.5 && (int(below) & 1) != 0);
}

uint shift_to_nearest_even(uint bits, uint places) {
    return (bits + (1u << (places - 1)) - 1 + (bits >> places & 1)) >> places;
}

/* Rounds to nearest even. packHalf2x16 may round toward zero, and then never overflows. */
uint narrow(uint type, float value) {
    const uint bits = floatBitsToUint(value), magnitude = bits & MAGNITUDE_BITS;
    if (magnitude > INFINITY_BITS)
        return 0x7fff;
    if (type == BF16)
        return shift_to_nearest_even(bits, 16);
    const uint rebias = (127 - 15) << 23;
    const uint code = magnitude < rebias + (1 << 23)
                          ? uint(round_to_even(abs(value) * (1 << 24)))
                          : min(shift_to_nearest_even(magnitude - rebias, 13), 0x7c00);
    return (bits >> 16 & 0x8000) | code;
}

uint narrow_pair(uint type, vec2 values) {
    return narrow(type, values.x) | narrow(type, values.y) << 16;
}

uvec4 unpack_bytes(uint word) {
    return uvec4(word, word >> 8, word >> 16, word >> 24) & 0xff;
}

uint pack_bytes(ivec4 values) {
    const uvec4 bytes = uvec4(values) & 0xff;
    return bytes.x | bytes.y << 8 | bytes.z << 16 | bytes.w << 24;
}
