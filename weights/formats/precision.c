/* Finds the coarsest type that holds a tensor. */
#include "weights/formats/precision.h"

#include "base/lanes.h"

VECTORIZED unsigned types_holding(unsigned types, const float *values, size_t count) {
    int_lanes_t used = {0}, strays = {0};
    for (size_t i = 0; types && i < count; i += LANE_COUNT) {
        const float_lanes_t sizes = lanes_abs(lanes_load(values + i, count - i));
        used |= (int_lanes_t)sizes;
        /* Beside 0.5 an f32's last place is 2^-24, of which every f16 is a multiple. */
        strays |= (sizes > F16_LARGEST) | ((sizes < 0x1p-14f) & (sizes + 0.5f - 0.5f != sizes));
    }
    for (int lane = 0; lane < LANE_COUNT; lane++) {
        if (used[lane] & 0xffff)
            types &= ~(unsigned)HELD_BY_BF16;
        if (used[lane] & 0x1fff || strays[lane])
            types &= ~(unsigned)HELD_BY_F16;
    }
    return types;
}

precision_t precision_of(unsigned types) {
    if (types & HELD_BY_BF16)
        return (precision_t){0x1p-7f, 0x1p-133f};
    return types & HELD_BY_F16 ? (precision_t){0x1p-10f, 0x1p-24f} : F32_PRECISION;
}
