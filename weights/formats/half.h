/* f16 and bf16, converted by bit operations so that every host agrees. Narrowing rounds to nearest
 * even and overflows to infinity. */
#ifndef WEIGHTS_FORMATS_HALF_H
#define WEIGHTS_FORMATS_HALF_H

#include <stdint.h>
#include <string.h>

#define F16_MAX 65504.0f
#define BF16_MAX 0x1.fep127f

static inline uint32_t float_bits(float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

static inline float float_from_bits(uint32_t bits) {
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

/* The power of two at or below the magnitude; 0 for subnormals. */
static inline float float_binade(float value) {
    return float_from_bits(float_bits(value) & 0x7f800000);
}

static inline float f16_to_float(uint16_t half) {
    const uint32_t sign = (half & 0x8000u) << 16, magnitude = half & 0x7fffu;
    const uint32_t rebias = magnitude >= 0x7c00 ? 224 : 112; /* the top exponent stays the top */
    const uint32_t normal = (magnitude << 13) + (rebias << 23);
    const uint32_t subnormal = float_bits((float)(int32_t)magnitude * 0x1p-24f);
    return float_from_bits(sign | (magnitude < 0x400 ? subnormal : normal));
}

static inline uint16_t f16_from_float(float value) {
    const uint32_t sign = float_bits(value) >> 16 & 0x8000, bits = float_bits(value) & 0x7fffffff;
    if (bits >= float_bits(65536.0f))
        return (uint16_t)(sign | (bits > 0x7f800000 ? 0x7e00 : 0x7c00));
    if (bits < float_bits(0x1p-14f)) /* beside 0.5, an f32's last place is worth 2^-24 */
        return (uint16_t)(sign | (float_bits(float_from_bits(bits) + 0.5f) - float_bits(0.5f)));
    return (uint16_t)(sign | (bits - (112u << 23) + 0xfff + (bits >> 13 & 1)) >> 13);
}

static inline float bf16_to_float(uint16_t half) {
    return float_from_bits((uint32_t)half << 16);
}

static inline uint16_t bf16_from_float(float value) {
    const uint32_t bits = float_bits(value);
    if ((bits & 0x7fffffff) > 0x7f800000)
        return (uint16_t)(bits >> 16 | 0x40);
    return (uint16_t)((bits + 0x7fff + (bits >> 16 & 1)) >> 16);
}

#endif
