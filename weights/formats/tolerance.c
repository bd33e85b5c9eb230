/* Finds the coarsest type that holds a tensor. */
#include "weights/formats/tolerance.h"

#include "base/simd.h"

VECTORIZED unsigned lossless_half_types(unsigned types, const float *values, size_t count) {
    int_lanes_t used = {0}, not_f16 = {0};
    for (size_t i = 0; types && i < count; i += LANE_COUNT) {
        const float_lanes_t sizes = lanes_abs(lanes_load(values + i, count - i));
        used |= (int_lanes_t)sizes;
        /* Beside 0.5 an f32's last place is 2^-24, of which every f16 is a multiple. */
        not_f16 |= (sizes > F16_MAX) | ((sizes < 0x1p-14f) & (sizes + 0.5f - 0.5f != sizes));
    }
    for (int lane = 0; lane < LANE_COUNT; lane++) {
        if (used[lane] & 0xffff)
            types &= ~(unsigned)FITS_BF16;
        if (used[lane] & 0x1fff || not_f16[lane])
            types &= ~(unsigned)FITS_F16;
    }
    return types;
}

exact_tolerance_t tolerance_for_types(unsigned types) {
    if (types & FITS_BF16)
        return (exact_tolerance_t){0x1p-7f, 0x1p-133f};
    return types & FITS_F16 ? (exact_tolerance_t){0x1p-10f, 0x1p-24f} : F32_TOLERANCE;
}
