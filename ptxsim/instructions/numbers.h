/* Floating-point formats and their rounding. The inline functions have no branches, so that loops
 * over lanes can be vectorized. A NaN result is always the GPU's: all ones but for the sign. */
#ifndef PTXSIM_INSTRUCTIONS_NUMBERS_H
#define PTXSIM_INSTRUCTIONS_NUMBERS_H

#include <math.h>

#include "ptxsim/execute/state.h"

INLINE float f32_value(uint32_t bits) {
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

INLINE uint32_t f32_bits(float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

INLINE double f64_value(uint64_t bits) {
    double value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

INLINE uint64_t f64_bits(double value) {
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

INLINE uint32_t f32_result(float value) {
    return isnan(value) ? INT32_MAX : f32_bits(value);
}

/* These read the low bits of their argument, and ignore the rest. */
INLINE float f16_value(uint32_t bits) {
    const uint32_t shifted = (bits & 0x7fff) << 13, exponent = bits & 0x7c00;
    const uint32_t normal = shifted + (exponent == 0x7c00 ? 224U << 23 : 112U << 23);
    const uint32_t subnormal = f32_bits(f32_value(shifted + (113U << 23)) - 0x1p-14F);
    return f32_value((exponent ? normal : subnormal) | (bits & 0x8000) << 16);
}

INLINE float bf16_value(uint32_t bits) {
    return f32_value(bits << 16);
}

INLINE float e4m3_value(uint32_t bits) {
    const float value = f16_value((bits & 0x80) << 8 | (bits & 0x7f) << 7) * 256;
    return (bits & 0x7f) == 0x7f ? NAN : value;
}

INLINE float e5m2_value(uint32_t bits) {
    return f16_value(bits << 8);
}

/* To the nearest, ties to even. Adding 0.5 leaves a subnormal's bits at the end of the mantissa. */
INLINE uint32_t f16_bits(float value) {
    const uint32_t size = f32_bits(value) & INT32_MAX;
    const uint32_t subnormal = f32_bits(f32_value(size) + 0.5F) - f32_bits(0.5F);
    const uint32_t normal = (size - (112U << 23) + 0xfff + (size >> 13 & 1)) >> 13;
    const uint32_t rounded = size < 113U << 23 ? subnormal : normal < 0x7c00 ? normal : 0x7c00;
    return isnan(value) ? 0x7fff : rounded | (f32_bits(value) >> 16 & 0x8000);
}

INLINE uint32_t bf16_bits(float value) {
    const uint32_t bits = f32_bits(value);
    return isnan(value) ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

/* Rounding to odd keeps in the last bit the fact that something was lost. A later rounding to at
 * least two bits fewer then gives what one rounding of the exact value would have. `error` is the
 * exact value less the nearest one, and may be NaN if that is not finite. */
INLINE float f32_to_odd(float nearest, bool is_above, bool is_below) {
    const uint32_t overshot = ((nearest > 0) & is_below) | ((nearest < 0) & is_above);
    return f32_value((f32_bits(nearest) - overshot) | is_above | is_below);
}

INLINE double f64_to_odd(double nearest, double error) {
    const uint64_t overshot = ((nearest > 0) & (error < 0)) | ((nearest < 0) & (error > 0));
    return f64_value((f64_bits(nearest) - overshot) | (error < 0) | (error > 0));
}

/* The error of a sum is Knuth's two-sum. */
INLINE float f32_sum_to_odd(float a, float b) {
    const float sum = a + b, part = sum - a, error = (a - (sum - part)) + (b - part);
    return f32_to_odd(sum, error > 0, error < 0);
}

INLINE double f64_sum_to_odd(double a, double b) {
    const double sum = a + b, part = sum - a;
    return f64_to_odd(sum, (a - (sum - part)) + (b - part));
}

/* A NaN loses to a number, and -0 is below +0. */
INLINE float ptx_min(float a, float b) {
    return a == b ? f32_value(f32_bits(a) | f32_bits(b)) : (a < b) | isnan(b) ? a : b;
}

INLINE float ptx_max(float a, float b) {
    return -ptx_min(-a, -b);
}

INLINE float flushed(float value) {
    return fabsf(value) < 0x1p-126F ? copysignf(0, value) : value;
}

/* numbers.c: the general cases, a value at a time. */
double float_value(uint64_t bits, type_kind_t kind);
uint64_t float_bits(double value, type_kind_t kind, rounding_mode_t mode, bool satfinite);
double round_to_integral(double value, rounding_mode_t mode);

#endif
