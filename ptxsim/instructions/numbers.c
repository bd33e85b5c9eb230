/* Any floating-point format, with any rounding. */
#include "ptxsim/instructions/numbers.h"

#include <float.h>

static const struct {
    int mantissa_bits, min_exponent;
    double largest;
} formats[] = {
    [TYPE_F32] = {23, -126, FLT_MAX},    [TYPE_F16] = {10, -14, 65504},
    [TYPE_BF16] = {7, -126, 0x1.fep127}, [TYPE_E4M3] = {3, -6, 448},
    [TYPE_E5M2] = {2, -14, 57344},
};

double float_value(uint64_t bits, type_kind_t kind) {
    switch (kind) {
    case TYPE_F64:
        return f64_value(bits);
    case TYPE_F32:
        return f32_value((uint32_t)bits);
    case TYPE_F16:
        return f16_value((uint32_t)bits);
    case TYPE_BF16:
        return bf16_value((uint32_t)bits);
    case TYPE_E4M3:
        return e4m3_value((uint32_t)bits);
    default:
        return e5m2_value((uint32_t)bits);
    }
}

double round_to_integral(double value, rounding_mode_t mode) {
    switch (mode) {
    case ROUND_NEAREST:
        return rint(value);
    case ROUND_ZERO:
        return trunc(value);
    case ROUND_DOWN:
        return floor(value);
    default:
        return ceil(value);
    }
}

static double power_of_two(int exponent) {
    return f64_value((uint64_t)(exponent + 1023) << 52);
}

static float round_to_format(double value, type_kind_t kind, rounding_mode_t mode, bool satfinite) {
    if (isfinite(value)) {
        const int exponent = (int)(f64_bits(value) >> 52 & 0x7ff) - 1023;
        const int min_exponent = formats[kind].min_exponent;
        const int unit =
            (exponent > min_exponent ? exponent : min_exponent) - formats[kind].mantissa_bits;
        value = round_to_integral(value * power_of_two(-unit), mode) * power_of_two(unit);
        satfinite |= mode == ROUND_ZERO || mode == (value > 0 ? ROUND_DOWN : ROUND_UP);
    }
    if (fabs(value) > formats[kind].largest)
        value = copysign(satfinite ? formats[kind].largest : INFINITY, value);
    return (float)value;
}

uint64_t float_bits(double value, type_kind_t kind, rounding_mode_t mode, bool satfinite) {
    if (kind == TYPE_F64)
        return f64_bits(value);
    const float rounded = round_to_format(value, kind, mode, satfinite);
    switch (kind) {
    case TYPE_F32:
        return f32_result(rounded);
    case TYPE_F16:
        return f16_bits(rounded);
    case TYPE_BF16:
        return bf16_bits(rounded);
    case TYPE_E4M3:
        return (f16_bits(rounded) >> 8 & 0x80) | (f16_bits(rounded / 256) >> 7 & 0x7f);
    default:
        return f16_bits(rounded) >> 8;
    }
}
