/* Grid search for the clipping threshold, refined by least squares. A smaller scale clips the
 * extremes, but rounds the rest more finely. */
#include "weights/quantize/scale_search.h"

#include <math.h>

enum { SWEEP_POINTS = 10 };

typedef struct {
    levels_t levels;
    float scale;
    float error; /* squared, in units of the group's absmax */
    float least_squares_scale;
} scale_trial_t;

typedef struct {
    float_lanes_t error, cross, squared_norm;
} error_sums_t;

INLINE void add_values(const levels_t *levels, float_lanes_t values, float_lanes_t weights,
                       error_sums_t *out) {
    int_lanes_t codes;
    const float_lanes_t level = nearest_levels(levels, values, &codes), residual = values - level;
    out->error += weights * residual * residual;
    out->cross += weights * level * residual;
    out->squared_norm += weights * level * level;
}

VECTORIZED static void measure_scale(const scale_group_t *group, scale_trial_t *trial) {
    static const float ones[LANE_COUNT] = {1, 1, 1, 1, 1, 1, 1, 1};
    const levels_t levels = trial->levels;
    const float *values = group->values, *importance = group->importance;
    const size_t count = group->count;
    const float scale = trial->scale, inverse = 1 / scale;
    error_sums_t total = {0};
    size_t i = 0;
    /* Most quantization time is spent in this first loop, so it has no branches. */
    for (; levels.map == MAP_AFFINE && !importance && i + LANE_COUNT <= count; i += LANE_COUNT)
        add_values(&levels, lanes_load(values + i, LANE_COUNT) * inverse, lanes_broadcast(1),
                   &total);
    const float unit = scale / signed_absmax(group);
    /* Without calibration data, a large weight is the best sign of a large input. */
    const float emphasis = levels.map == MAP_TABLE && !importance ? 2 * unit * unit : 0;
    for (; i < count; i += LANE_COUNT) {
        const float_lanes_t scaled = lanes_load(values + i, count - i) * inverse;
        const float_lanes_t weights = lanes_load(importance ? importance + i : ones, count - i);
        add_values(&levels, scaled, weights + emphasis * scaled * scaled, &total);
    }
    trial->error = lanes_sum(total.error) * unit * unit;
    trial->least_squares_scale =
        scale * (1 + lanes_sum(total.cross) / lanes_sum(total.squared_norm));
}

static float storable_group_scale(const scale_group_t *group, float scale) {
    return storable_scale(group->encoding->scale_type, group->super_scale, scale);
}

/* Returns the scale's error. One that overflows or vanishes measures as NaN, and so never wins. */
static float try_scale(const scale_group_t *group, const levels_t *levels, float scale,
                       scale_trial_t *best) {
    scale_trial_t trial = {.levels = *levels, .scale = storable_group_scale(group, scale)};
    if (trial.scale == best->scale && levels->zero_point == best->levels.zero_point &&
        best->error < INFINITY)
        return best->error;
    measure_scale(group, &trial);
    if (trial.error < best->error)
        *best = trial;
    return trial.error;
}

/* The best step for rounding a unit Gaussian to this many evenly spaced levels, near enough. */
static float gaussian_step(int level_count) {
    return 3.1f * powf((float)level_count, -0.82f);
}

/* `absmax_scale` is the scale at which nothing is clipped. */
static void search_clipping(const scale_group_t *group, const levels_t *levels, float absmax_scale,
                            scale_trial_t *best) {
    const double squared_norm = dot_product(group->values, group->values, group->count);
    const float span = (float)sqrt(squared_norm / (double)group->count) *
                       gaussian_step(levels->count) * (float)(levels->count - 1);
    const float gaussian = span / (levels->highest - levels->lowest) / fabsf(absmax_scale);
    const float smallest = 0.85f * fminf(gaussian, 1);
    const float ratio = powf(smallest, 1.0f / (SWEEP_POINTS - 2));
    float scale = absmax_scale / ratio;
    for (int point = 0; point < SWEEP_POINTS; point++) {
        if (try_scale(group, levels, scale, best) > 1.5f * best->error && point > 2)
            break; /* clipping error dominates, and only grows from here */
        scale *= ratio;
    }
    const float centre = best->scale;
    try_scale(group, &best->levels, centre * sqrtf(ratio), best);
    try_scale(group, &best->levels, centre / sqrtf(ratio), best);
    for (int iteration = 0; iteration < 2; iteration++)
        try_scale(group, &best->levels, best->least_squares_scale, best);
}

static void fit_zero_point(const scale_group_t *group, scale_trial_t *best) {
    const float low = fminf(group->min, 0), high = fmaxf(group->max, 0);
    const int steps = group->levels.count - 1, middle = group->levels.count / 2;
    const float absmax_scale = high / (float)steps - low / (float)steps;
    const levels_t min_max_levels =
        levels_with_zero(group->levels, (int)fminf(rintf(-low / absmax_scale), (float)steps));
    best->levels = min_max_levels;
    best->scale = round_scale(group->encoding->scale_type, absmax_scale);
    search_clipping(group, &min_max_levels, absmax_scale, best);
    /* One outlier shifts the min-max zero point, and clipping does not bring it back. */
    if (min_max_levels.zero_point != middle) {
        const levels_t centred = levels_with_zero(group->levels, middle);
        search_clipping(group, &centred, fabsf(signed_absmax(group)) / (float)middle, best);
    }
}

/* Floats keep their relative precision at any scale, so clipping gains next to nothing. */
static void fit_minifloat(const scale_group_t *group, scale_trial_t *best) {
    const levels_t *levels = &group->levels;
    const float absmax = fabsf(signed_absmax(group));
    if (group->encoding->scale_type != SCALES_POWER_OF_TWO) {
        best->scale = round_scale(group->encoding->scale_type, absmax / levels->highest);
        return;
    }
    const float saturating = best->scale = minifloat_block_scale(&levels->type, absmax);
    try_scale(group, levels, saturating, best);
    try_scale(group, levels, 2 * saturating, best);
}

/* A palette's levels are uneven, so its mirror image is another chance to fit the values. */
static void fit_signed_scale(const scale_group_t *group, scale_trial_t *best) {
    static const float mirrored_ratios[] = {-0.93f, -1, -1.07f, -1.14f};
    const float absmax_scale = scale_to_longer_side(&group->levels, signed_absmax(group));
    best->scale = storable_group_scale(group, absmax_scale);
    search_clipping(group, &group->levels, absmax_scale, best);
    if (group->levels.map != MAP_TABLE)
        return;
    scale_trial_t mirrored = {.levels = group->levels, .error = INFINITY};
    for (size_t i = 0; i < COUNT_OF(mirrored_ratios); i++)
        try_scale(group, &group->levels, best->scale * mirrored_ratios[i], &mirrored);
    try_scale(group, &group->levels, mirrored.least_squares_scale, &mirrored);
    if (mirrored.error < best->error)
        *best = mirrored;
}

bool search_scale(scale_group_t *group) {
    const encoding_t *encoding = group->encoding;
    const levels_t *levels = &group->levels;
    scale_trial_t best = {.levels = *levels, .error = INFINITY};
    if (signed_absmax(group) == 0) {
        best.scale = 0;
    } else if (encoding->offsets == OFFSETS_FLOAT) {
        group->offset = round_scale(encoding->scale_type, group->min);
        best.scale = round_scale(encoding->scale_type,
                                 group->max / levels->highest - group->min / levels->highest);
    } else if (encoding->offsets == OFFSETS_ZERO_POINT) {
        fit_zero_point(group, &best);
    } else if (encoding->map == MAP_FLOAT) {
        fit_minifloat(group, &best);
    } else {
        fit_signed_scale(group, &best);
    }
    group->levels = best.levels;
    group->scale = best.scale;
    return true;
}
