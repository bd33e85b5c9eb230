/* Searches for the clipping point: a smaller scale loses the extremes, but rounds finer. */
#include "weights/quantize/scale_search.h"

#include <math.h>

enum { SWEEP_POINTS = 10 };

typedef struct {
    levels_t levels;
    float scale;
    float error; /* squared, in units of the cell's peak */
    float least_squares_scale;
} trial_t;

typedef struct {
    float_lanes_t error, along, energy;
} sums_t;

INLINE void add_values(const levels_t *set, float_lanes_t values, float_lanes_t weights,
                       sums_t *out) {
    int_lanes_t codes;
    const float_lanes_t level = nearest_levels(set, values, &codes), miss = values - level;
    out->error += weights * miss * miss;
    out->along += weights * level * miss;
    out->energy += weights * level * level;
}

VECTORIZED static void measure(const scale_group_t *subject, trial_t *attempt) {
    static const float ones[LANE_COUNT] = {1, 1, 1, 1, 1, 1, 1, 1};
    const levels_t set = attempt->levels;
    const float *values = subject->values, *importance = subject->importance;
    const size_t count = subject->count;
    const float scale = attempt->scale, inverse = 1 / scale;
    sums_t total = {0};
    size_t i = 0;
    /* Most of all fitting is this first loop, so it has nothing to decide. */
    for (; set.map == MAP_AFFINE && !importance && i + LANE_COUNT <= count; i += LANE_COUNT)
        add_values(&set, lanes_load(values + i, LANE_COUNT) * inverse, lanes_broadcast(1), &total);
    for (; i < count; i += LANE_COUNT)
        add_values(&set, lanes_load(values + i, count - i) * inverse,
                   lanes_load(importance ? importance + i : ones, count - i), &total);
    const float unit = scale / signed_absmax(subject);
    attempt->error = lanes_sum(total.error) * unit * unit;
    attempt->least_squares_scale = scale * (1 + lanes_sum(total.along) / lanes_sum(total.energy));
}

/* Returns the scale's error. One that overflows or vanishes measures as NaN, and so never wins. */
static float consider(const scale_group_t *subject, const levels_t *set, float scale,
                      trial_t *best) {
    trial_t attempt = {*set, round_scale(subject->encoding->scale_type, scale), 0, 0};
    if (attempt.scale == best->scale && set->zero_point == best->levels.zero_point &&
        best->error < INFINITY)
        return best->error;
    measure(subject, &attempt);
    if (attempt.error < best->error)
        *best = attempt;
    return attempt.error;
}

/* The best step for rounding a unit Gaussian to this many evenly spaced levels, near enough. */
static float gaussian_step(int level_count) {
    return 3.1f * powf((float)level_count, -0.82f);
}

/* `full` is the scale at which nothing is clipped. */
static void sweep(const scale_group_t *subject, const levels_t *set, float full, trial_t *best) {
    const double energy = dot_product(subject->values, subject->values, subject->count);
    const float span = (float)sqrt(energy / (double)subject->count) * gaussian_step(set->count) *
                       (float)(set->count - 1);
    const float gaussian = span / (set->highest - set->lowest) / fabsf(full);
    const float smallest = 0.85f * fminf(gaussian, 1);
    const float ratio = powf(smallest, 1.0f / (SWEEP_POINTS - 2));
    float scale = full / ratio;
    for (int point = 0; point < SWEEP_POINTS; point++) {
        if (consider(subject, set, scale, best) > 1.5f * best->error && point > 2)
            break; /* clipping has taken over, and only grows from here */
        scale *= ratio;
    }
    const float centre = best->scale;
    consider(subject, &best->levels, centre * sqrtf(ratio), best);
    consider(subject, &best->levels, centre / sqrtf(ratio), best);
    for (int round = 0; round < 2; round++)
        consider(subject, &best->levels, best->least_squares_scale, best);
}

static void fit_zero_point(const scale_group_t *subject, trial_t *best) {
    const float low = fminf(subject->min, 0), high = fmaxf(subject->max, 0);
    const int steps = subject->levels.count - 1, middle = subject->levels.count / 2;
    const float full = high / (float)steps - low / (float)steps;
    const levels_t spanning =
        levels_with_zero(subject->levels, (int)fminf(rintf(-low / full), (float)steps));
    best->levels = spanning;
    best->scale = round_scale(subject->encoding->scale_type, full);
    sweep(subject, &spanning, full, best);
    /* One far value drags that zero point aside, and clipping does not bring it back. */
    if (spanning.zero_point != middle) {
        const levels_t centred = levels_with_zero(subject->levels, middle);
        sweep(subject, &centred, fabsf(signed_absmax(subject)) / (float)middle, best);
    }
}

/* Floats keep their relative precision at any scale, so clipping gains next to nothing. */
static void fit_minifloat(const scale_group_t *subject, trial_t *best) {
    const levels_t *set = &subject->levels;
    const float peak = fabsf(signed_absmax(subject));
    if (subject->encoding->scale_type != SCALES_POWER_OF_TWO) {
        best->scale = round_scale(subject->encoding->scale_type, peak / set->highest);
        return;
    }
    const float saturating = best->scale = minifloat_block_scale(&set->type, peak);
    consider(subject, set, saturating, best);
    consider(subject, set, 2 * saturating, best);
}

bool search_scale(scale_group_t *subject) {
    const encoding_t *axes = subject->encoding;
    const levels_t *set = &subject->levels;
    trial_t best = {.levels = *set, .error = INFINITY};
    if (signed_absmax(subject) == 0) {
        best.scale = 0;
    } else if (axes->offsets == OFFSETS_FLOAT) {
        subject->offset = round_scale(axes->scale_type, subject->min);
        best.scale = round_scale(axes->scale_type,
                                 subject->max / set->highest - subject->min / set->highest);
    } else if (axes->offsets == OFFSETS_ZERO_POINT) {
        fit_zero_point(subject, &best);
    } else if (axes->map == MAP_FLOAT) {
        fit_minifloat(subject, &best);
    } else {
        /* The scale's sign turns the levels' longer side toward the peak. */
        const float full =
            signed_absmax(subject) / (-set->lowest > set->highest ? set->lowest : set->highest);
        best.scale = round_scale(axes->scale_type, full);
        sweep(subject, set, full, &best);
    }
    subject->levels = best.levels;
    subject->scale = best.scale;
    return true;
}
