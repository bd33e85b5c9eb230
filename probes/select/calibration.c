/* Sorts tokens as they come into those that are fitted and those that are held out. */
#include "probes/select/calibration.h"

#include <string.h>

enum { DEFAULT_TOKENS = 32, OUTLIER_SPACING = 512 };
static const float outlier_gain = 30;

status_t calibration_create(size_t cols, bool is_diagonal, calibration_t *out) {
    *out = (calibration_t){0};
    TRY(ALLOCATE(out->reservoir.values, MAX_HELD_OUT_TOKENS * cols));
    TRY(ALLOCATE(out->extremes.values, MAX_EXTREME_TOKENS * cols));
    return hessian_create(cols, is_diagonal, &out->hessian);
}

static void free_token_sets(calibration_t *calibration) {
    free(calibration->reservoir.values);
    free(calibration->extremes.values);
    calibration->reservoir.values = calibration->extremes.values = NULL;
}

void calibration_free(calibration_t *calibration) {
    hessian_free(&calibration->hessian);
    matrix_free(&calibration->x);
    free_token_sets(calibration);
    *calibration = (calibration_t){0};
}

typedef struct {
    const float *values;
    size_t cols, number;
    float peak;
} token_t;

static token_t token_at(const token_set_t *set, size_t slot, size_t cols) {
    return (token_t){set->values + slot * cols, cols, set->numbers[slot], set->peaks[slot]};
}

static void put_token(token_set_t *set, size_t slot, token_t token) {
    memmove(set->values + slot * token.cols, token.values, token.cols * sizeof(float));
    set->numbers[slot] = token.number;
    set->peaks[slot] = token.peak;
}

/* The extremes stay sorted, largest first. */
static void note_if_extreme(token_set_t *extremes, token_t token) {
    size_t slot = extremes->count;
    for (; slot > 0 && extremes->peaks[slot - 1] < token.peak; slot--)
        if (slot < MAX_EXTREME_TOKENS)
            put_token(extremes, slot, token_at(extremes, slot - 1, token.cols));
    if (slot < MAX_EXTREME_TOKENS)
        put_token(extremes, slot, token);
    extremes->count = min_size(extremes->count + 1, MAX_EXTREME_TOKENS);
}

/* Reservoir sampling, which also keeps the reservoir shuffled. What leaves it is fitted. */
static status_t sample_or_fit(calibration_t *calibration, token_t token) {
    token_set_t *reservoir = &calibration->reservoir;
    const size_t slot = random_below(&calibration->rng, token.number + 1);
    if (slot >= MAX_HELD_OUT_TOKENS)
        return hessian_add(&calibration->hessian, token.values);
    const token_t displaced = token_at(reservoir, slot, token.cols);
    if (reservoir->count < MAX_HELD_OUT_TOKENS)
        put_token(reservoir, reservoir->count++, displaced);
    else
        TRY(hessian_add(&calibration->hessian, displaced.values));
    put_token(reservoir, slot, token);
    return OK;
}

status_t calibration_add(calibration_t *calibration, const row_reader_t *tokens) {
    TRY(rows_require_finite(tokens));
    SCOPED(row_cursor_free) row_cursor_t cursor = {.reader = tokens};
    for (size_t row = 0; row < tokens->rows; row++) {
        token_t token = {.cols = tokens->cols, .number = calibration->token_count};
        TRY(row_cursor_get(&cursor, row, &token.values));
        token.peak = value_absmax(token.values, token.cols);
        if (token.peak == 0)
            continue;
        calibration->token_count++;
        note_if_extreme(&calibration->extremes, token);
        TRY(sample_or_fit(calibration, token));
    }
    return OK;
}

/* An eighth of the tokens; or a quarter, where that is too few for a fair measure. */
static size_t tokens_to_hold_out(size_t count) {
    enum { FAIR_COUNT = 32 };
    return min_size(max_size(count / 8, min_size(count / 4, FAIR_COUNT)),
                    MAX_HELD_OUT_TOKENS - MAX_EXTREME_TOKENS);
}

static bool has_token(const token_set_t *set, size_t number) {
    for (size_t i = 0; i < set->count; i++)
        if (set->numbers[i] == number)
            return true;
    return false;
}

status_t calibration_finish(calibration_t *calibration) {
    if (!calibration->token_count)
        return FAIL(BAD_INPUT, "it holds nothing but zeros; record the layer's real inputs");
    const size_t cols = calibration->hessian.cols;
    const size_t held_out_count = tokens_to_hold_out(calibration->token_count);
    token_set_t *extremes = &calibration->extremes;
    extremes->count = min_size(held_out_count / 16 + 1, MAX_EXTREME_TOKENS);
    TRY(matrix_create(held_out_count + extremes->count, cols, &calibration->x));
    float *next = calibration->x.owned;
    for (size_t slot = 0; slot < calibration->reservoir.count; slot++) {
        const token_t token = token_at(&calibration->reservoir, slot, cols);
        if (calibration->held_out_count == held_out_count || has_token(extremes, token.number)) {
            TRY(hessian_add(&calibration->hessian, token.values));
            continue;
        }
        next = mempcpy(next, token.values, cols * sizeof(float));
        calibration->held_out_count++;
    }
    memcpy(next, extremes->values, extremes->count * cols * sizeof(float));
    free_token_sets(calibration);
    return hessian_factor(&calibration->hessian);
}

status_t calibrated_source_open(const row_reader_t *weights, const calibration_t *calibration,
                                quant_source_t *out) {
    TRY(quant_source_open(weights, calibration ? calibration->hessian.importance : NULL, out));
    out->hessian = calibration ? &calibration->hessian : NULL;
    return OK;
}

status_t default_activations(size_t cols, matrix_t *out) {
    TRY(matrix_create(DEFAULT_TOKENS, cols, out));
    rng_t rng = {1};
    random_fill_gaussian(&rng, out->owned, DEFAULT_TOKENS * cols);
    const size_t channels = max_size(cols / OUTLIER_SPACING, 1);
    for (size_t i = 0; i < channels; i++) {
        const size_t col =
            i * OUTLIER_SPACING + random_below(&rng, min_size(cols, OUTLIER_SPACING));
        for (size_t token = 0; token < DEFAULT_TOKENS; token++)
            out->owned[token * cols + col] *= outlier_gain;
    }
    return OK;
}
