/* Recovers the grid that another tool quantized to.
 *
 * The absmax need not be on the top level, so each level is tried for it in turn; a wrong guess
 * fails within a few values. A guess includes the absmax's own rounding error, so the scale is then
 * estimated from all the values, and accepted only if dequantizing with it is exact. */
#include "weights/quantize/scale_recover.h"

#include <math.h>

INLINE float_lanes_t tolerances_of(exact_tolerance_t allowed, float_lanes_t values) {
    return lanes_max((float_lanes_t)((int_lanes_t)values & 0x7f800000) * allowed.relative,
                     lanes_broadcast(allowed.absolute));
}

/* The largest deviation from the grid among the first `count` values, in units of their tolerance;
 * it stops once past `limit`. `slack` widens every tolerance. */
VECTORIZED static float max_deviation(const scale_group_t *guess, size_t count, float slack,
                                      float limit) {
    const levels_t levels = guess->levels;
    float_lanes_t worst = {0};
    for (size_t i = 0; i < count; i += LANE_COUNT) {
        const float_lanes_t values = lanes_load(guess->values + i, count - i);
        int_lanes_t codes;
        const float_lanes_t level =
            nearest_levels(&levels, (values - guess->offset) / guess->scale, &codes);
        const float_lanes_t deviations = lanes_abs(level * guess->scale + guess->offset - values) /
                                         (tolerances_of(guess->precision, values) + slack);
        const int_lanes_t present =
            (int_lanes_t){0, 1, 2, 3, 4, 5, 6, 7} < (int32_t)min_size(count - i, LANE_COUNT);
        worst = lanes_max(worst, lanes_select(present, deviations, lanes_broadcast(0)));
        const int_lanes_t within = worst <= limit;
        uint64_t words[4];
        memcpy(words, &within, sizeof words);
        if (~(words[0] & words[1] & words[2] & words[3]))
            return INFINITY;
    }
    float largest = 0;
    for (int lane = 0; lane < LANE_COUNT; lane++)
        largest = worst[lane] > largest ? worst[lane] : largest;
    return largest;
}

/* Least squares of value = scale * level + offset, weighting each value by its inverse squared
 * tolerance. */
VECTORIZED static void least_squares_fit(scale_group_t *guess) {
    const levels_t levels = guess->levels;
    const size_t count = min_size(guess->count, MAX_ESTIMATE_VALUES);
    const bool has_offset = guess->encoding->offsets == OFFSETS_FLOAT;
    /* Keeps a zero, whose tolerance is next to nothing, from outweighing the other values. */
    const float min_tolerance = tolerance_at(guess->precision, signed_absmax(guess)) / 1024;
    double weights = 0, level_sum = 0, value_sum = 0, square_sum = 0, cross_sum = 0;
    double low = 0, high = INFINITY; /* the scales that keep every value within its tolerance */
    for (size_t i = 0; i < count; i += LANE_COUNT) {
        const float_lanes_t values = lanes_load(guess->values + i, count - i);
        const float_lanes_t tolerances = tolerances_of(guess->precision, values);
        int_lanes_t codes;
        const float_lanes_t level =
            nearest_levels(&levels, (values - guess->offset) / guess->scale, &codes);
        for (size_t lane = 0; lane < min_size(LANE_COUNT, count - i); lane++) {
            const double q = level[lane], value = values[lane], tolerance = tolerances[lane];
            const double spread = tolerance + min_tolerance, weight = 1 / (spread * spread);
            weights += weight;
            level_sum += weight * q;
            value_sum += weight * value;
            square_sum += weight * q * q;
            cross_sum += weight * q * value;
            if (q != 0 && fabs(value) - 0.9 * tolerance > low * fabs(q))
                low = (fabs(value) - 0.9 * tolerance) / fabs(q);
            if (q != 0 && fabs(value) + 0.9 * tolerance < high * fabs(q))
                high = (fabs(value) + 0.9 * tolerance) / fabs(q);
        }
    }
    if (has_offset) {
        const double scale = (cross_sum - level_sum * value_sum / weights) /
                             (square_sum - level_sum * level_sum / weights);
        guess->offset = (float)((value_sum - scale * level_sum) / weights);
        guess->scale = (float)scale;
    } else if (square_sum > 0) {
        const double magnitude = fabs(cross_sum / square_sum);
        guess->scale = (float)copysign(low <= high ? fmin(fmax(magnitude, low), high) : magnitude,
                                       guess->scale);
    }
}

/* The value `steps` places further from zero that the type can store. */
static float step_scale(scale_type_t type, float stored, int steps) {
    if (type == SCALES_F16)
        return f16_to_float((uint16_t)(f16_from_float(stored) + steps));
    return float_from_bits(float_bits(stored) + (uint32_t)steps);
}

typedef struct {
    double low, high;
} interval_t;

/* The offsets that keep every value within its tolerance at `scale`, on the guess's levels. The
 * interval is empty if low > high. A small tensor spends most of its time here, in vain. */
VECTORIZED static interval_t feasible_offsets(const scale_group_t *guess, double scale) {
    const float_lanes_t highest = lanes_broadcast(guess->levels.highest);
    interval_t allowed = {-INFINITY, INFINITY};
    for (size_t i = 0; i < guess->count; i += LANE_COUNT) {
        const float_lanes_t values = lanes_load(guess->values + i, guess->count - i);
        const float_lanes_t positions = (values - guess->offset) / guess->scale;
        const float_lanes_t level =
            lanes_round(lanes_min(lanes_max(positions, lanes_broadcast(0)), highest));
        const float_lanes_t tolerances = tolerances_of(guess->precision, values);
        for (size_t lane = 0; lane < min_size(LANE_COUNT, guess->count - i); lane++) {
            const double rest = values[lane] - scale * level[lane];
            const interval_t interval = {rest - tolerances[lane], rest + tolerances[lane]};
            allowed.low = interval.low > allowed.low ? interval.low : allowed.low;
            allowed.high = interval.high < allowed.high ? interval.high : allowed.high;
        }
    }
    return allowed;
}

/* Values near zero have far finer tolerances than least squares can honour. The width of the
 * allowed offsets is concave in the scale, so a ternary search finds the scale with the widest
 * interval. */
static float scale_with_most_slack(const scale_group_t *guess) {
    const double radius =
        4 * tolerance_at(guess->precision, signed_absmax(guess)) / guess->levels.highest;
    interval_t scales = {guess->scale - radius, guess->scale + radius};
    for (int step = 0; step < 24; step++) {
        const double third = (scales.high - scales.low) / 3;
        const interval_t left = feasible_offsets(guess, scales.low + third);
        const interval_t right = feasible_offsets(guess, scales.high - third);
        if (left.high - left.low < right.high - right.low)
            scales.low += third;
        else
            scales.high -= third;
    }
    return (float)((scales.low + scales.high) / 2);
}

typedef struct {
    float deviation, scale, offset;
} scale_fit_t;

typedef struct {
    float limit, worst;
} deviations_t;

static bool update_deviations(const scale_group_t *chunk, void *context) {
    deviations_t *deviations = context;
    deviations->worst =
        fmaxf(deviations->worst, max_deviation(chunk, chunk->count, 0, deviations->limit));
    return deviations->worst <= deviations->limit;
}

/* Tries the storable scales around `scale`, with the guess's offset or the one that suits each. */
static void try_nearby_scales(const scale_group_t *guess, float scale, bool refit_offset,
                              scale_fit_t *best) {
    static const int steps[] = {0, 1, -1, 2, -2};
    const scale_type_t type = guess->encoding->scale_type;
    for (size_t i = 0;
         i < (type == SCALES_POWER_OF_TWO ? 1 : COUNT_OF(steps)) && best->deviation > 0; i++) {
        scale_group_t stored = *guess;
        stored.scale = step_scale(type, round_scale(type, scale), steps[i]);
        if (refit_offset) {
            const interval_t allowed = feasible_offsets(guess, stored.scale);
            stored.offset = (float)((allowed.low + allowed.high) / 2);
        }
        stored.offset = round_scale(type, stored.offset);
        if (!isfinite(stored.scale + stored.offset) || stored.scale == 0)
            continue;
        deviations_t deviations = {.limit = fminf(best->deviation, 1)};
        if (scale_group_all_of(&stored, update_deviations, &deviations) &&
            deviations.worst < best->deviation)
            *best = (scale_fit_t){deviations.worst, stored.scale, stored.offset};
    }
}

/* The best storable scale and offset that a guess at the scale leads to. */
static scale_fit_t refine(const scale_group_t *group, float scale) {
    /* A guess is off by at most the rounding of the one or two values that it came from. That is in
     * proportion to each value, unless there is an offset to cancel it. */
    const float slack = group->encoding->offsets == OFFSETS_FLOAT
                            ? tolerance_at(group->precision, signed_absmax(group))
                            : 0;
    const bool is_imprecise = group->precision.relative > 0x1p-10f || group->encoding->offsets;
    scale_group_t guess = *group;
    guess.scale = scale;
    scale_fit_t best = {.deviation = INFINITY};
    if (fabsf(scale) <= 4 * slack || /* which would fit any values */
        !(max_deviation(&guess, min_size(guess.count, MAX_ESTIMATE_VALUES), slack, 3) <= 3))
        return best;
    try_nearby_scales(&guess, scale, false, &best);
    /* A rough guess puts some values on the wrong level, which a second estimate corrects. */
    for (int iteration = 0;
         iteration < (is_imprecise ? 3 : 1) && best.deviation > (iteration ? 1.0f : 0.0f);
         iteration++) {
        least_squares_fit(&guess);
        try_nearby_scales(&guess, guess.scale, false, &best);
    }
    /* With many levels in bf16, any values pass the first test, and this search is slow. */
    if (best.deviation > 1 && group->encoding->offsets == OFFSETS_FLOAT &&
        max_deviation(&guess, min_size(guess.count, MAX_ESTIMATE_VALUES), slack / 4, 1) <= 1)
        try_nearby_scales(&guess, scale_with_most_slack(&guess), true, &best);
    return best;
}

static bool accept(scale_group_t *group, scale_fit_t fit) {
    if (fit.deviation > 1)
        return false;
    group->scale = fit.scale;
    group->offset = fit.offset;
    return true;
}

static bool try_scale(scale_group_t *group, float scale) {
    return accept(group, refine(group, scale));
}

/* A grid three times too fine also fits, but only the true one gives the values bit for bit. */
static void coarsen(scale_group_t *group, int absmax_level) {
    size_t divisor = (size_t)absmax_level;
    for (size_t i = 0; i < group->count && divisor > 1; i++)
        divisor = greatest_common_divisor(divisor,
                                          (size_t)lrintf(fabsf(group->values[i] / group->scale)));
    if (divisor > 1)
        try_scale(group, group->scale * (float)divisor);
}

/* Within bf16's tolerance, 8-bit codes can pass with the absmax a level or two off its true one, so
 * the search goes that much further for a closer fit. */
static bool recover_symmetric(scale_group_t *group) {
    scale_fit_t best = {.deviation = INFINITY};
    int best_level = -1;
    for (int level = (int)-group->levels.lowest;
         level > 0 && level >= best_level - 2 && best.deviation > 0; level--) {
        /* Only the negative side reaches the last level, so the sign is free elsewhere. */
        const bool is_last = (float)level > group->levels.highest;
        const float absmax = is_last ? -signed_absmax(group) : fabsf(signed_absmax(group));
        const scale_fit_t fit = refine(group, absmax / (float)level);
        if (fit.deviation < best.deviation) {
            best = fit;
            best_level = level;
        }
    }
    if (!accept(group, best))
        return false;
    coarsen(group, best_level);
    return true;
}

/* A quantizer that does not clip its zero point puts it past the codes when a group has one sign.
 * The scale's own sign makes that the high side, where a byte has room. */
static bool recover_distant_zero(scale_group_t *group) {
    const float absmax = signed_absmax(group);
    for (int steps = group->levels.count - 1; steps > 0; steps--) {
        const float zero = rintf(fabsf(absmax) / (group->max - group->min) * (float)steps);
        if (!(zero <= UINT8_MAX))
            continue;
        group->levels = levels_with_zero(group->levels, (int)zero);
        if (try_scale(group, -absmax / zero))
            return true;
    }
    return false;
}

static bool recover_with_offset(scale_group_t *group) {
    const bool is_float = group->encoding->offsets == OFFSETS_FLOAT;
    const double low = is_float ? group->min : fminf(group->min, 0);
    const double high = is_float ? group->max : fmaxf(group->max, 0);
    group->offset = is_float ? group->min : 0;
    if (low == high) {
        group->scale = 0;
        return round_scale(group->encoding->scale_type, group->offset) == group->offset;
    }
    for (int steps = group->levels.count - 1; steps > 0; steps--) {
        const double scale = (high - low) / steps;
        if (!is_float)
            group->levels = levels_with_zero(group->levels, (int)lrint(-low / scale));
        if (try_scale(group, (float)scale))
            return true;
    }
    const bool has_one_sign = group->min > 0 || group->max < 0;
    return !is_float && has_one_sign && !group->encoding->sparse && recover_distant_zero(group);
}

/* A float grid repeats in each binade, and the absmax leaves most range below it if it is in the
 * top two. */
static bool recover_minifloat(scale_group_t *group) {
    const minifloat_t *type = &group->levels.type;
    const float absmax = fabsf(signed_absmax(group));
    if (group->encoding->scale_type == SCALES_POWER_OF_TWO) {
        const float scale = minifloat_block_scale(type, absmax);
        return try_scale(group, scale) || try_scale(group, 2 * scale);
    }
    for (unsigned below = 0; below < 1u << type->mantissa_bits; below++)
        if (try_scale(group, absmax / minifloat_decode(type, type->max_code - below)))
            return true;
    return false;
}

static bool recover_table(scale_group_t *group) {
    const levels_t *levels = &group->levels;
    for (int i = 0; i < levels->count; i++) {
        const float entry =
            levels->table[i % 2 ? i / 2 : levels->count - 1 - i / 2]; /* outermost first */
        if (entry != 0 && try_scale(group, signed_absmax(group) / entry))
            return true;
    }
    return false;
}

bool recover_scale(scale_group_t *group) {
    if (signed_absmax(group) == 0) {
        group->scale = 0;
        return true;
    }
    if (group->encoding->map == MAP_FLOAT)
        return recover_minifloat(group);
    if (group->encoding->map == MAP_TABLE)
        return recover_table(group);
    return group->encoding->offsets ? recover_with_offset(group) : recover_symmetric(group);
}
