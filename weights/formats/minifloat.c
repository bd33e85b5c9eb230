/* Describes and decodes small floats. */
#include "weights/formats/minifloat.h"

#include <math.h>

#include "weights/formats/half.h"

const float doubled_e2m1[16] = {0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12};

/* No small float's exponent is near the ends of f32's. */
static float power_of_two(int exponent) {
    return float_from_bits((uint32_t)(exponent + 127) << 23);
}

minifloat_t minifloat_of(const encoding_t *encoding) {
    minifloat_t type = {.bits = (int)encoding->bits,
                        .mantissa_bits = (int)(encoding->bits - 1 - encoding->exponent_bits),
                        .bias = (1 << (encoding->exponent_bits - 1)) - 1,
                        .max_code = (1u << (encoding->bits - 1)) - 1};
    if (encoding->bits == 8 && encoding->exponent_bits == 4)
        type.max_code = 0x7e;
    if (encoding->bits == 8 && encoding->exponent_bits == 5)
        type.max_code = 0x7b;
    type.min_normal = power_of_two(1 - type.bias);
    type.min_subnormal = minifloat_decode(&type, 1);
    type.max_value = minifloat_decode(&type, type.max_code);
    return type;
}

float minifloat_decode(const minifloat_t *type, unsigned code) {
    const unsigned sign_bit = 1u << (type->bits - 1), hidden_bit = 1u << type->mantissa_bits;
    const unsigned magnitude = code & (sign_bit - 1), mantissa = code & (hidden_bit - 1);
    const int exponent = (int)(magnitude >> type->mantissa_bits);
    float value = (float)(exponent ? hidden_bit + mantissa : mantissa) *
                  power_of_two((exponent ? exponent : 1) - type->bias - type->mantissa_bits);
    if (magnitude > type->max_code)
        value = mantissa ? NAN : INFINITY;
    return code & sign_bit ? -value : value;
}

float minifloat_block_scale(const minifloat_t *type, float peak) {
    return fmaxf(float_binade(peak) / float_binade(type->max_value), 0x1p-126f);
}
