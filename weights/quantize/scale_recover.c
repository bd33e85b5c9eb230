/* Recovers the grid that another tool quantized to.
 *
 * The peak need not sit on the top level, so each level is tried for it in turn; a wrong guess
 * fails within a few values. A guess carries the peak's own rounding, so the scale is then
 * estimated from all the values, and accepted only if decoding with it is exact. */
#include "weights/quantize/scale_recover.h"

#include <math.h>

INLINE float_lanes_t tolerances_of(exact_tolerance_t allowed, float_lanes_t values) {
    return lanes_max((float_lanes_t)((int_lanes_t)values & 0x7f800000) * allowed.relative,
                     lanes_broadcast(allowed.absolute));
}

/* The largest miss among the first `count` values, in tolerances; it stops once past `limit`.
 * `slack` widens every tolerance. */
VECTORIZED static float worst_miss(const scale_group_t *guess, size_t count, float slack,
                                   float limit) {
    const levels_t set = guess->levels;
    float_lanes_t worst = {0};
    for (size_t i = 0; i < count; i += LANE_COUNT) {
        const float_lanes_t values = lanes_load(guess->values + i, count - i);
        int_lanes_t codes;
        const float_lanes_t level =
            nearest_levels(&set, (values - guess->offset) / guess->scale, &codes);
        const float_lanes_t misses = lanes_abs(level * guess->scale + guess->offset - values) /
                                     (tolerances_of(guess->precision, values) + slack);
        const int_lanes_t present =
            (int_lanes_t){0, 1, 2, 3, 4, 5, 6, 7} < (int32_t)min_size(count - i, LANE_COUNT);
        worst = lanes_max(worst, lanes_select(present, misses, lanes_broadcast(0)));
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

/* Least squares of value = scale * level + offset, trusting each value by its tolerance. */
VECTORIZED static void estimate(scale_group_t *guess) {
    const levels_t set = guess->levels;
    const size_t count = min_size(guess->count, MAX_ESTIMATE_VALUES);
    const bool has_offset = guess->encoding->offsets == OFFSETS_FLOAT;
    /* Keeps a zero, whose tolerance is next to nothing, from drowning out the other values. */
    const float finest = tolerance_at(guess->precision, signed_absmax(guess)) / 1024;
    double weights = 0, level_sum = 0, value_sum = 0, square_sum = 0, cross_sum = 0;
    double low = 0, high = INFINITY; /* the scales that keep every value within its tolerance */
    for (size_t i = 0; i < count; i += LANE_COUNT) {
        const float_lanes_t values = lanes_load(guess->values + i, count - i);
        const float_lanes_t tolerances = tolerances_of(guess->precision, values);
        int_lanes_t codes;
        const float_lanes_t level =
            nearest_levels(&set, (values - guess->offset) / guess->scale, &codes);
        for (size_t lane = 0; lane < min_size(LANE_COUNT, count - i); lane++) {
            const double q = level[lane], value = values[lane], tolerance = tolerances[lane];
            const double spread = tolerance + finest, weight = 1 / (spread * spread);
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
static float neighbour(scale_type_t type, float stored, int steps) {
    if (type == SCALES_F16)
        return f16_to_float((uint16_t)(f16_from_float(stored) + steps));
    return float_from_bits(float_bits(stored) + (uint32_t)steps);
}

typedef struct {
    double low, high;
} interval_t;

/* The offsets that keep every value within its tolerance at `scale`, on the guess's levels. The
 * interval is empty if low > high. A small tensor spends most of its time here, in vain. */
VECTORIZED static interval_t offsets_allowed(const scale_group_t *guess, double scale) {
    const float_lanes_t highest = lanes_broadcast(guess->levels.highest);
    interval_t allowed = {-INFINITY, INFINITY};
    for (size_t i = 0; i < guess->count; i += LANE_COUNT) {
        const float_lanes_t values = lanes_load(guess->values + i, guess->count - i);
        const float_lanes_t places = (values - guess->offset) / guess->scale;
        const float_lanes_t level =
            lanes_round(lanes_min(lanes_max(places, lanes_broadcast(0)), highest));
        const float_lanes_t tolerances = tolerances_of(guess->precision, values);
        for (size_t lane = 0; lane < min_size(LANE_COUNT, guess->count - i); lane++) {
            const double rest = values[lane] - scale * level[lane];
            const interval_t own = {rest - tolerances[lane], rest + tolerances[lane]};
            allowed.low = own.low > allowed.low ? own.low : allowed.low;
            allowed.high = own.high < allowed.high ? own.high : allowed.high;
        }
    }
    return allowed;
}

/* Values near zero have far finer tolerances than least squares can honour. The width of the
 * allowed offsets is concave in the scale, so a ternary search finds the scale with most room. */
static float roomiest_scale(const scale_group_t *guess) {
    const double reach =
        4 * tolerance_at(guess->precision, signed_absmax(guess)) / guess->levels.highest;
    interval_t scales = {guess->scale - reach, guess->scale + reach};
    for (int step = 0; step < 24; step++) {
        const double third = (scales.high - scales.low) / 3;
        const interval_t left = offsets_allowed(guess, scales.low + third);
        const interval_t right = offsets_allowed(guess, scales.high - third);
        if (left.high - left.low < right.high - right.low)
            scales.low += third;
        else
            scales.high -= third;
    }
    return (float)((scales.low + scales.high) / 2);
}

typedef struct {
    float miss, scale, offset;
} closest_t;

typedef struct {
    float limit, worst;
} misses_t;

static bool add_misses(const scale_group_t *piece, void *context) {
    misses_t *found = context;
    found->worst = fmaxf(found->worst, worst_miss(piece, piece->count, 0, found->limit));
    return found->worst <= found->limit;
}

/* Tries the storable scales around `scale`, with the guess's offset or the one that suits each. */
static void try_nearby(const scale_group_t *guess, float scale, bool refit_offset,
                       closest_t *best) {
    static const int steps[] = {0, 1, -1, 2, -2};
    const scale_type_t type = guess->encoding->scale_type;
    for (size_t i = 0; i < (type == SCALES_POWER_OF_TWO ? 1 : COUNT_OF(steps)) && best->miss > 0;
         i++) {
        scale_group_t stored = *guess;
        stored.scale = neighbour(type, round_scale(type, scale), steps[i]);
        if (refit_offset) {
            const interval_t allowed = offsets_allowed(guess, stored.scale);
            stored.offset = (float)((allowed.low + allowed.high) / 2);
        }
        stored.offset = round_scale(type, stored.offset);
        if (!isfinite(stored.scale + stored.offset) || stored.scale == 0)
            continue;
        misses_t found = {.limit = fminf(best->miss, 1)};
        if (scale_group_all_of(&stored, add_misses, &found) && found.worst < best->miss)
            *best = (closest_t){found.worst, stored.scale, stored.offset};
    }
}

/* The best storable scale and offset that a guess at the scale leads to. */
static closest_t refine(const scale_group_t *subject, float scale) {
    /* A guess is off by at most the rounding of the one or two values that it came from. */
    const float slack =
        subject->encoding->offsets ? tolerance_at(subject->precision, signed_absmax(subject)) : 0;
    const bool is_rough = subject->precision.relative > 0x1p-10f || subject->encoding->offsets;
    scale_group_t guess = *subject;
    guess.scale = scale;
    closest_t best = {.miss = INFINITY};
    if (scale == 0 ||
        !(worst_miss(&guess, min_size(guess.count, MAX_ESTIMATE_VALUES), slack, 3) <= 3))
        return best;
    try_nearby(&guess, scale, false, &best);
    /* A rough guess puts some values on the wrong level, which a second estimate mends. */
    for (int round = 0; round < (is_rough ? 3 : 1) && best.miss > (round ? 1.0f : 0.0f); round++) {
        estimate(&guess);
        try_nearby(&guess, guess.scale, false, &best);
    }
    if (best.miss > 1 && subject->encoding->offsets == OFFSETS_FLOAT)
        try_nearby(&guess, roomiest_scale(&guess), true, &best);
    return best;
}

static bool accept(scale_group_t *subject, closest_t found) {
    if (found.miss > 1)
        return false;
    subject->scale = found.scale;
    subject->offset = found.offset;
    return true;
}

static bool try_scale(scale_group_t *subject, float scale) {
    return accept(subject, refine(subject, scale));
}

/* A grid three times too fine also fits, but only the true one gives the values bit for bit. */
static void coarsen(scale_group_t *subject, int top_level) {
    size_t divisor = (size_t)top_level;
    for (size_t i = 0; i < subject->count && divisor > 1; i++)
        divisor = greatest_common_divisor(
            divisor, (size_t)lrintf(fabsf(subject->values[i] / subject->scale)));
    if (divisor > 1)
        try_scale(subject, subject->scale * (float)divisor);
}

/* Within bf16's tolerance, 8-bit codes can pass with the peak a level or two off its true one, so
 * the search goes that much further for a closer fit. */
static bool recover_symmetric(scale_group_t *subject) {
    closest_t best = {.miss = INFINITY};
    int best_level = -1;
    for (int level = (int)-subject->levels.lowest;
         level > 0 && level >= best_level - 2 && best.miss > 0; level--) {
        /* Only the negative side reaches the last level, so the sign is free elsewhere. */
        const bool is_last = (float)level > subject->levels.highest;
        const float peak = is_last ? -signed_absmax(subject) : fabsf(signed_absmax(subject));
        const closest_t found = refine(subject, peak / (float)level);
        if (found.miss < best.miss) {
            best = found;
            best_level = level;
        }
    }
    if (!accept(subject, best))
        return false;
    coarsen(subject, best_level);
    return true;
}

/* A quantizer that does not clip its zero point puts it past the codes when a group has one sign.
 * The scale's own sign makes that the high side, where a byte has room. */
static bool recover_distant_zero(scale_group_t *subject) {
    const float peak = signed_absmax(subject);
    for (int steps = subject->levels.count - 1; steps > 0; steps--) {
        const float zero = rintf(fabsf(peak) / (subject->max - subject->min) * (float)steps);
        if (!(zero <= UINT8_MAX))
            continue;
        subject->levels = levels_with_zero(subject->levels, (int)zero);
        if (try_scale(subject, -peak / zero))
            return true;
    }
    return false;
}

static bool recover_with_offset(scale_group_t *subject) {
    const bool is_float = subject->encoding->offsets == OFFSETS_FLOAT;
    const double low = is_float ? subject->min : fminf(subject->min, 0);
    const double high = is_float ? subject->max : fmaxf(subject->max, 0);
    subject->offset = is_float ? subject->min : 0;
    if (low == high) {
        subject->scale = 0;
        return round_scale(subject->encoding->scale_type, subject->offset) == subject->offset;
    }
    for (int steps = subject->levels.count - 1; steps > 0; steps--) {
        const double scale = (high - low) / steps;
        if (!is_float)
            subject->levels = levels_with_zero(subject->levels, (int)lrint(-low / scale));
        if (try_scale(subject, (float)scale))
            return true;
    }
    const bool has_one_sign = subject->min > 0 || subject->max < 0;
    return !is_float && has_one_sign && !subject->encoding->sparse && recover_distant_zero(subject);
}

/* A float grid repeats in each binade, and the peak leaves most room below it in the top two. */
static bool recover_minifloat(scale_group_t *subject) {
    const minifloat_t *type = &subject->levels.type;
    const float peak = fabsf(signed_absmax(subject));
    if (subject->encoding->scale_type == SCALES_POWER_OF_TWO) {
        const float scale = minifloat_block_scale(type, peak);
        return try_scale(subject, scale) || try_scale(subject, 2 * scale);
    }
    for (unsigned below = 0; below < 1u << type->mantissa_bits; below++)
        if (try_scale(subject, peak / minifloat_decode(type, type->max_code - below)))
            return true;
    return false;
}

static bool recover_table(scale_group_t *subject) {
    const levels_t *set = &subject->levels;
    for (int i = 0; i < set->count; i++) {
        const float entry =
            set->table[i % 2 ? i / 2 : set->count - 1 - i / 2]; /* outermost first */
        if (entry != 0 && try_scale(subject, signed_absmax(subject) / entry))
            return true;
    }
    return false;
}

bool recover_scale(scale_group_t *subject) {
    if (signed_absmax(subject) == 0) {
        subject->scale = 0;
        return true;
    }
    if (subject->encoding->map == MAP_FLOAT)
        return recover_minifloat(subject);
    if (subject->encoding->map == MAP_TABLE)
        return recover_table(subject);
    return subject->encoding->offsets ? recover_with_offset(subject) : recover_symmetric(subject);
}
