/* Each SIMD lane rounds the block with another scale, and the lane with the lowest output error
 * wins. Some scales happen to put the values near their levels, which is worth about a tenth of the
 * error, and that luck would be lost if they were chosen before the feedback moved the values. */
#include "weights/quantize/block_rounding.h"

#include <math.h>

#include "weights/quantize/levels.h"
#include "weights/quantize/pruning.h"

enum { TRIAL_VECTORS = 4, TRIALS = TRIAL_VECTORS * LANE_COUNT };
enum { MAX_BLOCK_GROUPS = 2 }; /* since groups are multiples of 16 */

typedef struct {
    size_t index; /* in the part's arrays */
    levels_t levels;
    float offset;
    float_lanes_t scales[TRIAL_VECTORS], inverses[TRIAL_VECTORS];
} group_trials_t;

/* The arrays are in the block's order. */
typedef struct {
    group_trials_t groups[MAX_BLOCK_GROUPS];
    float_lanes_t values[FEEDBACK_BLOCK][TRIAL_VECTORS]; /* what the part's codes stand for */
    float_lanes_t errors[FEEDBACK_BLOCK][TRIAL_VECTORS]; /* from the ideal */
    int_lanes_t codes[FEEDBACK_BLOCK][TRIAL_VECTORS];
    float_lanes_t losses[TRIAL_VECTORS];
    size_t vector_count; /* 1 if the scales are fixed */

    /* The values that would cancel all the errors of earlier blocks, if they needed no rounding. */
    float ideal[FEEDBACK_BLOCK];
    float loss_unit; /* the inverse of the largest of those, which keeps squares within f32 */
    bool is_pruned[FEEDBACK_BLOCK];
    uint8_t group_of[FEEDBACK_BLOCK];
    bool has_codes;
} trials_t;

static void find_ideal_values(const feedback_block_t *block, const block_row_t *row,
                              trials_t *out) {
    float moves[FEEDBACK_BLOCK], largest = 0x1p-100f;
    for (size_t i = 0; i < block->count; i++) {
        moves[i] = row->corrections[i];
        for (size_t j = 0; j < i; j++)
            moves[i] -= moves[j] * block->columns[i].feedback[j];
        out->ideal[i] = row->weights[i] + moves[i];
        largest = fabsf(out->ideal[i]) > largest ? fabsf(out->ideal[i]) : largest;
    }
    out->loss_unit = 1 / largest;
}

/* Keeps the two of each four whose loss would cost most, as SparseGPT does. */
static void choose_positions(const feedback_block_t *block, size_t row, trials_t *trials,
                             part_t *part) {
    float costs[FEEDBACK_BLOCK] = {0};
    for (size_t i = 0; i < block->count; i++) {
        const block_column_t *column = &block->columns[i];
        if (column->outlier_index == NOT_AN_OUTLIER)
            costs[column->col - block->first_col] =
                fabsf(trials->ideal[i]) * sqrtf(column->importance);
    }
    uint8_t *positions =
        part->sparse_positions + row * stored_cols(&part->shape) + block->first_col / 2;
    for (size_t col = 0; col < block->count; col += 4)
        two_highest_of_four(costs + col, positions + col / 2);
    for (size_t i = 0; i < block->count; i++) {
        const size_t col = block->columns[i].col - block->first_col;
        const uint8_t *pair = positions + col / 4 * 2;
        trials->is_pruned[i] = pair[0] != col % 4 && pair[1] != col % 4;
    }
}

/* How much larger a group's values have become since its scale was fitted. */
static float growth_of(const feedback_block_t *block, const block_row_t *row,
                       const trials_t *trials, size_t group) {
    float before = 0, after = 0;
    for (size_t i = 0; i < block->count; i++) {
        const block_column_t *column = &block->columns[i];
        if (trials->group_of[i] != group || column->outlier_index != NOT_AN_OUTLIER)
            continue;
        const float weight = fabsf(row->weights[i]) / column->scale,
                    ideal = fabsf(trials->ideal[i]) / column->scale;
        before = weight > before ? weight : before;
        after = ideal > after ? ideal : after;
    }
    return before > 0 ? fminf(after / before, 4) : 1;
}

/* Ratios to the fitted scale. Where the levels are lopsided, a third try the other sign. */
static float trial_ratio(size_t trial, bool tries_both_signs) {
    static const float lowest = 0.86f, range = 0.3f;
    enum { SAME_SIGN = 20 };
    if (!tries_both_signs)
        return lowest + range * (float)trial / (float)TRIALS;
    return trial < SAME_SIGN
               ? lowest + range * (float)trial / (float)SAME_SIGN
               : -lowest - range * (float)(trial - SAME_SIGN) / (float)(TRIALS - SAME_SIGN);
}

static void set_trial_scale(group_trials_t *group, size_t trial, float scale) {
    group->scales[trial / LANE_COUNT][trial % LANE_COUNT] = scale;
}

static void prepare_group(const feedback_block_t *block, const block_row_t *row, const part_t *part,
                          size_t number, trials_t *trials) {
    const encoding_t *encoding = &part->shape.encoding;
    group_trials_t *group = &trials->groups[number];
    const size_t table_row = encoding->per_channel_tables ? row->row : 0;
    group->levels = levels_of(
        encoding, encoding->map == MAP_TABLE ? part->tables + (table_row << encoding->bits) : NULL);
    if (encoding->offsets == OFFSETS_ZERO_POINT)
        group->levels = levels_with_zero(group->levels, (int)part->offsets[group->index]);
    group->offset = encoding->offsets == OFFSETS_FLOAT ? part->offsets[group->index] : 0;
    const float fitted = part->scales[group->index];
    group->scales[0] = lanes_broadcast(fitted);
    if (trials->vector_count > 1) {
        const float centre = fitted * growth_of(block, row, trials, number);
        const float super = part->super_scales
                                ? part->super_scales[row->row * super_blocks_per_row(&part->shape) +
                                                     block->first_col / SUPER_BLOCK_K]
                                : 0;
        const bool both = !encoding->offsets && group->levels.lowest != -group->levels.highest;
        for (size_t trial = 1; trial < TRIALS; trial++)
            set_trial_scale(
                group, trial,
                storable_scale(encoding->scale_type, super, centre * trial_ratio(trial, both)));
    }
    for (size_t v = 0; v < trials->vector_count; v++)
        group->inverses[v] = lanes_select(lanes_abs(group->scales[v]) > 0x1p-126f,
                                          1 / group->scales[v], lanes_broadcast(0));
}

static void prepare_groups(const feedback_block_t *block, const block_row_t *row,
                           const part_t *part, trials_t *trials) {
    const encoding_t *encoding = &part->shape.encoding;
    const size_t width = encoding->scaling >= SCALE_PER_GROUP ? encoding->group : part->shape.k;
    const size_t first_group = block->first_col / width;
    const size_t boundary = (first_group + 1) * width;
    const bool has_whole_groups = encoding->scaling == SCALE_PER_GROUP && width <= FEEDBACK_BLOCK;
    trials->vector_count = has_whole_groups ? TRIAL_VECTORS : 1;
    for (size_t i = 0; i < block->count; i++)
        trials->group_of[i] = block->columns[i].col >= boundary;
    for (size_t i = 0; i < (block->first_col + block->count > boundary ? 2u : 1u); i++) {
        trials->groups[i].index = row->row * groups_per_row(&part->shape) + first_group + i;
        prepare_group(block, row, part, i, trials);
    }
}

/* What the part would store for `targets`, and its codes. An outlier column's value is elsewhere.
 */
INLINE float_lanes_t round_column(const block_column_t *column, const group_trials_t *group,
                                  size_t vector, float_lanes_t targets, int_lanes_t *codes) {
    const float gain = column->outlier_index == NOT_AN_OUTLIER ? 1 / column->scale : 0;
    const float_lanes_t levels = nearest_levels(
        &group->levels, (targets * gain - group->offset) * group->inverses[vector], codes);
    return (levels * group->scales[vector] + group->offset) * column->scale;
}

INLINE void run_trials(const feedback_block_t *block, size_t vector_count, trials_t *trials) {
    memset(trials->losses, 0, sizeof trials->losses);
    for (size_t i = 0; i < block->count; i++) {
        const block_column_t *column = &block->columns[i];
        const bool is_outlier = column->outlier_index != NOT_AN_OUTLIER;
        float_lanes_t targets[TRIAL_VECTORS];
        for (size_t v = 0; v < vector_count; v++)
            targets[v] = lanes_broadcast(trials->ideal[i]);
        for (size_t j = 0; j < i; j++)
            for (size_t v = 0; v < vector_count; v++)
                targets[v] += trials->errors[j][v] * column->feedback[j];
        for (size_t v = 0; v < vector_count; v++) {
            float_lanes_t *value = &trials->values[i][v];
            if (trials->is_pruned[i] || (is_outlier && !trials->has_codes))
                *value = lanes_broadcast(0);
            else
                *value = trials->has_codes
                             ? round_column(column, &trials->groups[trials->group_of[i]], v,
                                            targets[v], &trials->codes[i][v])
                             : targets[v];
            const float_lanes_t rounded = is_outlier ? targets[v] : *value;
            const float_lanes_t residual = (targets[v] - rounded) * trials->loss_unit;
            trials->errors[i][v] = trials->ideal[i] - rounded;
            trials->losses[v] += residual * residual * column->importance;
        }
    }
}

VECTORIZED static size_t find_best_trial(const feedback_block_t *block, trials_t *trials) {
    if (trials->vector_count == 1) {
        run_trials(block, 1, trials);
        return 0;
    }
    run_trials(block, TRIAL_VECTORS, trials);
    float losses[TRIALS];
    memcpy(losses, trials->losses, sizeof losses);
    size_t best = 0;
    for (size_t trial = 1; trial < TRIALS; trial++)
        best = losses[trial] < losses[best] ? trial : best;
    return best;
}

static void store_trial(const feedback_block_t *block, const trials_t *trials, size_t trial,
                        block_row_t *row, part_t *part) {
    const size_t vector = trial / LANE_COUNT, lane = trial % LANE_COUNT;
    const size_t row_start = row->row * stored_cols(&part->shape);
    for (size_t i = 0; i < block->count; i++) {
        const size_t col = block->columns[i].col, outlier = block->columns[i].outlier_index;
        const float value = trials->values[i][vector][lane];
        row->rounded[i] =
            outlier == NOT_AN_OUTLIER ? value : trials->ideal[i] - trials->errors[i][vector][lane];
        if (outlier != NOT_AN_OUTLIER)
            row->outliers[outlier] = row->rounded[i] - value;
        if (trials->is_pruned[i])
            continue;
        size_t stored = col;
        if (part->sparse_positions)
            stored = col / 4 * 2 + (part->sparse_positions[row_start + col / 4 * 2] != col % 4);
        if (!trials->has_codes) {
            row->wide_values[stored] = value;
            continue;
        }
        const group_trials_t *group = &trials->groups[trials->group_of[i]];
        part->codes[row_start + stored] = (uint8_t)trials->codes[i][vector][lane];
        part->scales[group->index] = group->scales[vector][lane];
    }
}

void round_block(const feedback_block_t *block, block_row_t *row, part_t *part) {
    trials_t trials;
    trials.has_codes = !row->wide_values;
    trials.vector_count = 1;
    memset(trials.is_pruned, 0, sizeof trials.is_pruned);
    find_ideal_values(block, row, &trials);
    if (part->sparse_positions)
        choose_positions(block, row->row, &trials, part);
    if (trials.has_codes)
        prepare_groups(block, row, part, &trials);
    store_trial(block, &trials, find_best_trial(block, &trials), row, part);
}
