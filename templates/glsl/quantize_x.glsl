/* Quantizes X by the rule of weights/formats/activations.h. */

#define TO_INT8 1 /* values of X_QUANTIZATION */
#define TO_MINIFLOAT 2

/* Vulkan lets a quotient be 2.5 ulp off, which would send values near a tie to the wrong code. So
 * it is corrected by its remainder, which is small enough to survive the products' overflow. The
 * divisor is positive. Subnormals count as zero, as they do on most GPUs. */
float exact_quotient(float dividend, float divisor) {
    const uvec2 bits = floatBitsToUint(vec2(dividend, divisor));
    const ivec2 exponents = ivec2(bits >> 23 & 0xff);
    uvec2 significands = bits & 0x7fffff | 0x800000;
    const int is_less = int(significands.x < significands.y);
    significands.x <<= is_less;

    const float reciprocal = 1 / float(significands.y);
    int quotient = int(float(significands.x) * reciprocal * (1 << 23));
    int remainder = int((significands.x << 23) - quotient * significands.y);
    const int correction = int(roundEven(float(remainder) * reciprocal));
    const int denominator = int(significands.y);
    remainder -= correction * denominator;
    quotient += correction + int(2 * remainder > denominator) - int(2 * remainder < -denominator);

    const int exponent = exponents.x - exponents.y - is_less + 127;
    if (exponents.x == 0 || exponents.y == 0 || exponent <= 0)
        return 0;
    return uintBitsToFloat(bits.x & ~MAGNITUDE_BITS | uint(((exponent - 1) << 23) + quotient));
}

float binade(float value) {
    return uintBitsToFloat(floatBitsToUint(value) & INFINITY_BITS);
}

/* NaN if the block holds a NaN or an infinity. */
float block_scale(uint amax_bits) {
    const float amax = uintBitsToFloat(amax_bits);
    if (amax_bits >= INFINITY_BITS)
        return uintBitsToFloat(amax_bits | 1 << 22);
    if (X_POW2_SCALES != 0)
        return max(exact_quotient(binade(amax), binade(X_MAX)), uintBitsToFloat(1u << 23));
    return exact_quotient(amax, X_MAX);
}

float quantize(float value, float scale) {
    const float scaled = clamp(exact_quotient(value, scale), -X_MAX, X_MAX);
    if (X_QUANTIZATION == TO_INT8)
        return round_to_even(scaled);
    /* A power of two, so that its reciprocal is a matter of exponents. */
    const uint step = floatBitsToUint(max(binade(scaled), X_MIN_NORMAL)) - (X_MANTISSA_BITS << 23);
    return round_to_even(scaled * uintBitsToFloat((254u << 23) - step)) * uintBitsToFloat(step);
}
