/* Floats of 4 to 8 bits. The bias is 2^(E-1) - 1 and subnormals are exact. Every code is finite,
 * except in the two fp8 types: E4M3 has one NaN a sign, and E5M2 has IEEE's infinities and NaNs. */
#ifndef WEIGHTS_FORMATS_MINIFLOAT_H
#define WEIGHTS_FORMATS_MINIFLOAT_H

#include "base/simd.h"
#include "weights/formats/format.h"

typedef struct {
    int bits, mantissa_bits, bias;
    unsigned max_code;
    float max_value, min_normal, min_subnormal;
} minifloat_t;

/* Twice the value of each E2M1 code, as a table of integers. */
extern const float doubled_e2m1[16];

minifloat_t minifloat_of(const encoding_t *encoding);
float minifloat_decode(const minifloat_t *type, unsigned code);

/* Whether f16 holds every value of a float encoding. With five exponent bits, those narrower than
 * E5M2 spend its infinities on numbers. */
static inline bool float_fits_f16(const encoding_t *encoding) {
    return encoding->exponent_bits < 5 || (encoding->exponent_bits == 5 && encoding->bits >= 8);
}

/* Rounds to nearest even, saturating. Gives the values and their codes. */
INLINE float_lanes_t minifloat_round(const minifloat_t *type, float_lanes_t values,
                                     int_lanes_t *codes) {
    const int_lanes_t sign = (int_lanes_t)values & INT32_MIN;
    const float_lanes_t magnitude = lanes_min(lanes_abs(values), lanes_broadcast(type->max_value));
    const float_lanes_t min_normal = lanes_broadcast(type->min_normal);
    const int_lanes_t binade = (int_lanes_t)lanes_max(magnitude, min_normal) & 0x7f800000;
    /* Beside this number, an f32's last place is worth one step of the binade. */
    const int_lanes_t rounding_bias = binade + ((23 - type->mantissa_bits) << 23);
    const float_lanes_t sum = magnitude + (float_lanes_t)rounding_bias;
    *codes = ((int_lanes_t)sum - rounding_bias) +
             ((binade - (int_lanes_t)min_normal) >> (23 - type->mantissa_bits)) +
             ((sign != 0) & 1 << (type->bits - 1));
    return (float_lanes_t)((int_lanes_t)(sum - (float_lanes_t)rounding_bias) | sign);
}

/* OCP Microscaling's scale for a block whose largest magnitude is `peak`. */
float minifloat_block_scale(const minifloat_t *type, float peak);

#endif
