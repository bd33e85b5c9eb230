/* An open hash set of floats. */
#include "probes/cardinality.h"

#include <math.h>

#include "weights/formats/half.h"

/* Ties go away from zero. Faster than roundf, which is a call on baseline x86-64. */
static float round_to_step(float value, float steps_per_unit) {
    const float scaled = value * steps_per_unit;
    if (fabsf(scaled) >= 0x1p23f)
        return scaled;
    return (float)(int32_t)((double)scaled + copysign(0.5, scaled));
}

status_t count_distinct(const matrix_t *weights, float steps_per_unit, size_t limit,
                        size_t *count) {
    unsigned slot_bits = 1;
    while ((size_t)1 << slot_bits < 2 * limit + 2)
        slot_bits++;
    const uint32_t last_slot = (1u << slot_bits) - 1;
    AUTO_FREE uint32_t *slots = NULL; /* complemented bits, so that 0 is a NaN's and means empty */
    TRY(ALLOCATE(slots, (size_t)last_slot + 1));
    size_t distinct = 0;
    for (size_t i = 0; i < weights->rows * weights->cols && distinct <= limit; i++) {
        const float value = weights->values[i];
        const uint32_t key =
            ~float_bits((steps_per_unit > 0 ? round_to_step(value, steps_per_unit) : value) + 0);
        uint32_t slot = (uint32_t)(key * 0x9e3779b97f4a7c15u >> (64 - slot_bits));
        while (slots[slot] && slots[slot] != key)
            slot = (slot + 1) & last_slot;
        if (!slots[slot]) {
            slots[slot] = key;
            distinct++;
        }
    }
    *count = distinct;
    return OK;
}
