/* Eight-lane SIMD vectors for the host's hot loops. The lane count is fixed and the build forbids
 * fused multiply-adds, so that quantization rounds the same way on every machine. */
#ifndef BASE_SIMD_H
#define BASE_SIMD_H

#include <stdint.h>
#include <string.h>

enum { LANE_COUNT = 8 };
typedef float float_lanes_t __attribute__((vector_size(32)));
typedef int32_t int_lanes_t __attribute__((vector_size(32)));
typedef uint32_t word_lanes_t __attribute__((vector_size(32)));
typedef uint8_t byte_lanes_t __attribute__((vector_size(8)));
typedef double double_lanes_t __attribute__((vector_size(32))); /* four */

/* Half as wide, for code that moves data between lanes, which is slow in vectors that are wider
 * than the machine's. */
typedef uint8_t u8x16_t __attribute__((vector_size(16)));
typedef uint32_t u32x4_t __attribute__((vector_size(16)));
typedef uint64_t u64x2_t __attribute__((vector_size(16)));

/* Compiles a function for both AVX2 and the baseline, and dispatches at load time. It is off under
 * ThreadSanitizer, which is not yet running when the resolver does, and under clang, which wants
 * the attribute on every declaration. VECTORIZED_WIDE adds AVX-512, for plain loops. */
#if defined(__x86_64__) && !defined(__SANITIZE_THREAD__) && !defined(__clang__)
#define VECTORIZED __attribute__((target_clones("avx2", "default")))
#define VECTORIZED_WIDE __attribute__((target_clones("avx512f", "avx2", "default")))
#else
#define VECTORIZED
#define VECTORIZED_WIDE
#endif
#define INLINE static inline __attribute__((always_inline))

/* Loads up to eight values; lanes past `available` are zero. */
INLINE float_lanes_t lanes_load(const float *values, size_t available) {
    float_lanes_t out;
    if (available >= LANE_COUNT) {
        memcpy(&out, values, sizeof out);
    } else {
        float padded[LANE_COUNT] = {0};
        memcpy(padded, values, available * sizeof(float));
        memcpy(&out, padded, sizeof out);
    }
    return out;
}

INLINE float_lanes_t lanes_broadcast(float value) {
    return (float_lanes_t){value, value, value, value, value, value, value, value};
}

INLINE float_lanes_t lanes_select(int_lanes_t mask, float_lanes_t if_true, float_lanes_t if_false) {
    return (float_lanes_t)((mask & (int_lanes_t)if_true) | (~mask & (int_lanes_t)if_false));
}

/* Both give `b` if either is NaN. */
INLINE float_lanes_t lanes_min(float_lanes_t a, float_lanes_t b) {
    return lanes_select(a < b, a, b);
}

INLINE float_lanes_t lanes_max(float_lanes_t a, float_lanes_t b) {
    return lanes_select(a > b, a, b);
}

INLINE float_lanes_t lanes_abs(float_lanes_t a) {
    return (float_lanes_t)((int_lanes_t)a & INT32_MAX);
}

/* To the nearest integer, ties to even, for magnitudes below 2^22. */
INLINE float_lanes_t lanes_round(float_lanes_t a) {
    return (a + 0x1.8p23f) - 0x1.8p23f;
}

INLINE float lanes_sum(float_lanes_t a) {
    return ((a[0] + a[4]) + (a[2] + a[6])) + ((a[1] + a[5]) + (a[3] + a[7]));
}

/* Loads up to four values as doubles; lanes past `available` are zero. */
INLINE double_lanes_t lanes_load_f64(const float *values, size_t available) {
    if (available >= 4)
        return (double_lanes_t){values[0], values[1], values[2], values[3]};
    return (double_lanes_t){values[0], available > 1 ? values[1] : 0, available > 2 ? values[2] : 0,
                            0};
}

INLINE double lanes_sum_f64(double_lanes_t a) {
    return (a[0] + a[2]) + (a[1] + a[3]);
}

#endif
