/* Finds the coarsest type that holds a tensor. */
#include "weights/formats/precision.h"

precision precision_of(const matrix *weights) {
    bool is_bf16 = true, is_f16 = true;
    for (size_t i = 0; i < weights->rows * weights->cols && (is_bf16 || is_f16); i++) {
        const float value = weights->values[i];
        is_bf16 = is_bf16 && (float_bits(value) & 0xffff) == 0;
        is_f16 = is_f16 && f16_to_float(f16_from_float(value)) == value;
    }
    if (is_bf16)
        return (precision){0x1p-7f, 0x1p-133f};
    return is_f16 ? (precision){0x1p-10f, 0x1p-24f} : F32_PRECISION;
}
