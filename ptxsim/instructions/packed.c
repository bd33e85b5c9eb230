/* Converts packed registers. Compilers do not vectorize with F16C, so it is asked for by name. */
#include "ptxsim/instructions/packed.h"

#include "ptxsim/instructions/numbers.h"

typedef uint16_t __attribute__((may_alias)) half_bits_t;
#define EACH(index, count) INDEPENDENT_LANES for (unsigned(index) = 0; (index) < (count); (index)++)

#ifdef __x86_64__
#include <immintrin.h>

/* Every processor with AVX2 has F16C, which not every compiler can ask about. */
#define HAS_F16C __builtin_cpu_supports("avx2")

static __attribute__((target("avx2,f16c"))) void widen_f16c(const warp_reg_t *from, float *values) {
    for (size_t part = 0; part < HALVES_PER_REG / 8; part++)
        _mm256_storeu_ps(values + 8 * part, _mm256_cvtph_ps(((const __m128i *)from)[part]));
}

static __attribute__((target("avx2,f16c"))) void narrow_f16c(const float *values, warp_reg_t *to) {
    const __m256 canonical_nan = _mm256_set1_ps(f32_value(INT32_MAX));
    for (size_t part = 0; part < HALVES_PER_REG / 8; part++) {
        const __m256 eight = _mm256_loadu_ps(values + 8 * part);
        const __m256 is_nan = _mm256_cmp_ps(eight, eight, _CMP_UNORD_Q);
        ((__m128i *)to)[part] = _mm256_cvtps_ph(_mm256_blendv_ps(eight, canonical_nan, is_nan),
                                                _MM_FROUND_TO_NEAREST_INT);
    }
}
#endif

VECTORIZED void widen_reg(const warp_reg_t *from, type_kind_t kind, float *values) {
    const half_bits_t *halves = (const half_bits_t *)from;
    const uint8_t *bytes = (const uint8_t *)from;
    switch (kind) {
    case TYPE_F16:
#ifdef HAS_F16C
        if (HAS_F16C) {
            widen_f16c(from, values);
            break;
        }
#endif
        EACH(index, HALVES_PER_REG) values[index] = f16_value(halves[index]);
        break;
    case TYPE_BF16:
        EACH(index, HALVES_PER_REG) values[index] = bf16_value(halves[index]);
        break;
    case TYPE_E4M3:
        EACH(index, BYTES_PER_REG) values[index] = e4m3_value(bytes[index]);
        break;
    case TYPE_E5M2:
        EACH(index, BYTES_PER_REG) values[index] = e5m2_value(bytes[index]);
        break;
    case TYPE_SIGNED:
        EACH(index, BYTES_PER_REG) values[index] = (int8_t)bytes[index];
        break;
    default:
        EACH(index, BYTES_PER_REG) values[index] = bytes[index];
    }
}

VECTORIZED void narrow_reg(const float *values, type_kind_t kind, warp_reg_t *to) {
    half_bits_t *halves = (half_bits_t *)to;
    if (kind == TYPE_BF16) {
        EACH(index, HALVES_PER_REG) halves[index] = (uint16_t)bf16_bits(values[index]);
        return;
    }
#ifdef HAS_F16C
    if (HAS_F16C) {
        narrow_f16c(values, to);
        return;
    }
#endif
    EACH(index, HALVES_PER_REG) halves[index] = (uint16_t)f16_bits(values[index]);
}
