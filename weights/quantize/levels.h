/* Quantization levels: the unscaled values that an encoding of up to 8 bits can hold, and rounding
 * to the nearest. */
#ifndef WEIGHTS_QUANTIZE_LEVELS_H
#define WEIGHTS_QUANTIZE_LEVELS_H

#include "weights/formats/minifloat.h"

typedef struct {
    value_map_t map;
    float lowest, highest;
    int zero_point;     /* affine: the code of 0 */
    minifloat_t type;   /* float */
    const float *table; /* in ascending order */
    int count;          /* of codes */
} levels_t;

static inline levels_t levels_of(const encoding_t *encoding, const float *table) {
    levels_t out = {
        .map = encoding->map, .table = table, .count = encoding->ternary ? 3 : 1 << encoding->bits};
    if (encoding->map == MAP_AFFINE) {
        out.zero_point = zero_code(encoding);
        out.lowest = (float)-out.zero_point;
        out.highest = (float)(out.count - 1 - out.zero_point);
    } else if (encoding->map == MAP_FLOAT) {
        out.type = minifloat_of(encoding);
        out.highest = out.type.max_value;
        out.lowest = -out.highest;
    } else if (encoding->map == MAP_TABLE) {
        out.lowest = table[0];
        out.highest = table[out.count - 1];
    }
    return out;
}

static inline levels_t levels_with_zero(levels_t affine, int zero_point) {
    affine.zero_point = zero_point;
    affine.lowest = (float)-zero_point;
    affine.highest = (float)(affine.count - 1 - zero_point);
    return affine;
}

/* The nearest scale that a group can store. `super` counts only with two levels. */
static inline float storable_scale(scale_type_t type, float super, float scale) {
    return type == SCALES_TWO_LEVEL ? super * (float)sub_scale_of(scale, super)
                                    : round_scale(type, scale);
}

/* The scale that takes `signed_absmax` to the end of the longer side of the levels, as in Q4_0. */
static inline float scale_to_longer_side(const levels_t *levels, float signed_absmax) {
    return signed_absmax / (-levels->lowest > levels->highest ? levels->lowest : levels->highest);
}

INLINE float_lanes_t nearest_table_entries(const levels_t *levels, float_lanes_t values,
                                           int_lanes_t *codes) {
    const float *table = levels->table;
    float_lanes_t nearest = lanes_broadcast(table[0]);
    *codes = (int_lanes_t){0};
    if (levels->count <= 16) {
        for (int code = 1; code < levels->count; code++) {
            const int_lanes_t above = values > table[code - 1] / 2 + table[code] / 2;
            nearest = lanes_select(above, lanes_broadcast(table[code]), nearest);
            *codes -= above;
        }
        return nearest;
    }
    for (int lane = 0; lane < LANE_COUNT; lane++) {
        int code = 0;
        for (int step = levels->count / 2; step > 0; step /= 2)
            code += step * (values[lane] > table[code + step - 1] / 2 + table[code + step] / 2);
        nearest[lane] = table[code];
        (*codes)[lane] = code;
    }
    return nearest;
}

/* The nearest level to each value, and its code. */
INLINE float_lanes_t nearest_levels(const levels_t *levels, float_lanes_t values,
                                    int_lanes_t *codes) {
    if (levels->map == MAP_FLOAT)
        return minifloat_round(&levels->type, values, codes);
    if (levels->map == MAP_TABLE)
        return nearest_table_entries(levels, values, codes);
    const float_lanes_t nearest = lanes_round(lanes_min(
        lanes_max(values, lanes_broadcast(levels->lowest)), lanes_broadcast(levels->highest)));
    *codes = __builtin_convertvector(nearest, int_lanes_t) + levels->zero_point;
    return nearest;
}

#endif
