/* Activation types, and the reference for their rounding. */
#include "weights/formats/activations.h"

#include <float.h>
#include <math.h>

#include "weights/formats/half.h"
#include "weights/formats/minifloat.h"

static const struct {
    const char *name;
    activation_kind_t kind;
    unsigned block;
} plain_types[] = {{"float", ACTIVATIONS_FLOAT, 0},      {"bf16", ACTIVATIONS_BF16, 0},
                   {"int16", ACTIVATIONS_INT16, 32},     {"int8", ACTIVATIONS_INT8, 32},
                   {"int8-b256", ACTIVATIONS_INT8, 256}, {"int8-row", ACTIVATIONS_INT8, 0}};

status_t activations_parse(const char *name, activations_t *out) {
    for (size_t i = 0; i < COUNT_OF(plain_types); i++) {
        if (strcmp(name, plain_types[i].name) == 0) {
            *out = (activations_t){.kind = plain_types[i].kind, .block = plain_types[i].block};
            return OK;
        }
    }
    format_t named;
    if (format_parse(name, &named) != OK || named.structure != STRUCTURE_SINGLE ||
        named.base.map != MAP_FLOAT || is_wide_float(&named.base) || named.base.sparse ||
        named.base.scale_type == SCALES_F16)
        return FAIL(BAD_INPUT,
                    "unknown activation type '%s'; use float, bf16, int16, int8, int8-b256, "
                    "int8-row, fp8, or a scaled-float name such as fp8-e5m2 or mx-e4m3",
                    name);
    *out = (activations_t){ACTIVATIONS_MINIFLOAT, named.base.group, named.base};
    return OK;
}

short_name_t activations_name(const activations_t *activations) {
    if (activations->kind == ACTIVATIONS_MINIFLOAT)
        return format_name(&(format_t){.base = activations->type});
    short_name_t name = {0};
    for (size_t i = 0; i < COUNT_OF(plain_types); i++)
        if (activations->kind == plain_types[i].kind && activations->block == plain_types[i].block)
            name_append(&name, "%s", plain_types[i].name);
    return name;
}

bool same_activations(const activations_t *a, const activations_t *b) {
    return strcmp(activations_name(a).text, activations_name(b).text) == 0;
}

static void round_to_integers(float *values, size_t count, float scale, float max_code) {
    for (size_t i = 0; i < count; i++)
        values[i] =
            scale > 0 ? scale * rintf(fminf(fmaxf(values[i] / scale, -max_code), max_code)) : 0;
}

static void round_to_minifloat(const encoding_t *encoding, float *values, size_t count,
                               float peak) {
    const minifloat_t type = minifloat_of(encoding);
    const float scale = encoding->scale_type == SCALES_POWER_OF_TWO
                            ? minifloat_block_scale(&type, peak)
                            : peak / type.max_value;
    int_lanes_t codes;
    for (size_t i = 0; i < count; i++)
        values[i] = scale > 0 ? scale * minifloat_round(&type, lanes_broadcast(values[i] / scale),
                                                        &codes)[0]
                              : 0;
}

static void round_block(const activations_t *activations, float *values, size_t count) {
    float peak = 0;
    for (size_t i = 0; i < count; i++)
        peak = isnan(values[i]) ? INFINITY : fmaxf(peak, fabsf(values[i]));
    if (isinf(peak))
        for (size_t i = 0; i < count; i++)
            values[i] = NAN;
    else if (activations->kind == ACTIVATIONS_INT8)
        round_to_integers(values, count, peak / 127, 127);
    else if (activations->kind == ACTIVATIONS_INT16)
        round_to_integers(values, count, fmaxf(float_binade(peak) / 1024, FLT_MIN), INT16_MAX_CODE);
    else
        round_to_minifloat(&activations->type, values, count, peak);
}

void activations_round(const activations_t *activations, float *row, size_t count) {
    const size_t block = activations->block ? activations->block : count;
    for (size_t i = 0; activations->kind == ACTIVATIONS_BF16 && i < count; i++)
        row[i] = bf16_to_float(bf16_from_float(row[i]));
    for (size_t first = 0; has_x_scales(activations) && first < count; first += block)
        round_block(activations, row + first, min_size(block, count - first));
}
