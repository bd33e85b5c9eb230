/* Goes through the nominees, on a sample of rows before the whole. */
#include "probes/select/auto_format.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#include "probes/select/format_candidates.h"
#include "weights/quantize/exact.h"
#include "weights/quantize/lowrank.h"
#include "weights/quantize/outliers.h"

enum { LARGEST_FOUND_RANK = 1024 };

/* Kernels look up 16 entries with one shuffle. A wider palette takes many times int8's time. */
static bool is_slow_palette(const format_t *stored) {
    return stored->base.map == MAP_TABLE && stored->base.bits > 4;
}

/* `slow` gets the name of a palette that would have been exact. */
static status_t find_exact(format_search_t *state, short_name_t *slow) {
    SCOPED(format_candidates_free) format_candidates_t list = {0};
    TRY(list_exact_candidates(state->rows, state->cols, &list));
    encoded_t *tensor = &state->best.tensor;
    for (const format_candidate_t *each = list.items; each < list.items + list.count; each++) {
        if (each->bits > MAX_EXACT_BITS || (state->only_sparse && !each->format.base.sparse))
            continue;
        bool found;
        TRY(quantize_exactly(state->metric.source, &each->format, tensor, &found));
        if (!found || format_search_bits(state, &tensor->format) > MAX_EXACT_BITS)
            continue;
        state->best.requested = each->format;
        if (!is_slow_palette(&each->format))
            return format_search_measure(state, &state->best);
        encoded_free(tensor);
        *slow = format_name(&each->format);
        return format_search_record(state, slow->text, each->bits, 0, false, "exact, but slow");
    }
    encoded_free(tensor);
    return format_search_record(state, "any exact format", NAN, NAN, false,
                                "none of 9 bits or fewer holds these values");
}

/* Pruning's own error rules out every 2:4 format at once. */
static status_t screen_sparsity(format_search_t *state, bool *possible) {
    const format_t pruned = {
        .base = {.bits = 32, .map = MAP_FLOAT, .exponent_bits = 8, .sparse = true}};
    error_estimate_t guess;
    TRY(error_metric_estimate(&state->metric, &pruned, &guess));
    *possible = guess.lower_bound <= state->budget;
    return *possible ? OK
                     : format_search_record(state, "sparse24", NAN, guess.error, true,
                                            "pruning alone is over the budget");
}

/* Of the nominees that tie with the winner, the one that a sample favours. */
typedef struct {
    bool exists;
    format_candidate_t which;
    double error;
} runner_up_t;

static status_t record_estimate(format_search_t *state, const format_candidate_t *each,
                                double error, const char *outcome) {
    return format_search_record(state, format_candidate_name(&each->format).text, each->bits, error,
                                true, outcome);
}

/* `guess` is left alone if the nominee is not tried. */
static status_t consider(format_search_t *state, const format_candidate_t *each,
                         runner_up_t *favourite, error_estimate_t *guess) {
    const short_name_t name = format_candidate_name(&each->format);
    if (each->bits < state->min_bits)
        return format_search_record(state, name.text, each->bits, NAN, false,
                                    "too coarse for the weights alone");
    if (each->bits > SIZE_TIE_RATIO * state->smallest_bits ||
        (each->is_fallback && format_search_has_best(state)))
        return format_search_record(state, name.text, each->bits, NAN, false,
                                    "larger, so not tried");
    bool fits;
    TRY(error_metric_estimate(&state->metric, &each->format, guess));
    if (guess->lower_bound > state->budget)
        return record_estimate(state, each, guess->error, "over the budget");
    if (!format_search_has_best(state))
        return format_search_try(state, &each->format, &fits);
    runner_up_t loser = {true, *each, guess->error};
    if (guess->lower_bound < state->best.error &&
        (!favourite->exists || guess->error < favourite->error)) {
        const runner_up_t former = *favourite;
        *favourite = loser;
        loser = former;
    }
    return loser.exists
               ? record_estimate(state, &loser.which, loser.error, "as small, but no more accurate")
               : OK;
}

/* With calibration data, fitting decides on them. */
static status_t may_gain_by_column_scales(format_search_t *state, const format_t *wanted,
                                          bool *may) {
    static const double min_imbalance = 2;
    *may = !state->metric.calibration && wanted->structure != STRUCTURE_LOW_RANK &&
           !is_wide_float(&wanted->base) && !wanted->base.column_scaled;
    const balance_t *sizes;
    if (*may)
        TRY(quant_source_balance(state->metric.source, &sizes));
    *may = *may && imbalance(sizes, COLUMNS_AXIS) >= min_imbalance;
    return OK;
}

static double typical_error(const quantization_error_t *error) {
    return fmax(error->lines[ROWS_AXIS].typical, error->lines[COLUMNS_AXIS].typical);
}

status_t try_column_scales(format_search_t *state) {
    measured_candidate_t *best = &state->best;
    format_t wanted = best->requested;
    bool may, fits;
    TRY(may_gain_by_column_scales(state, &wanted, &may));
    if (!may)
        return OK;
    wanted.base.column_scaled = true;
    error_estimate_t guess;
    TRY(error_metric_estimate(&state->metric, &wanted, &guess));
    const measured_candidate_t plain = *best;
    const double budget = state->budget;
    state->budget = fmax(budget, typical_error(&best->error_parts) / 2);
    const status_t outcome =
        guess.lower_bound <= state->budget ? format_search_try(state, &wanted, &fits) : OK;
    state->budget = budget;
    format_search_set_outcome(state, &plain, "over the budget");
    return outcome;
}

static status_t find_smallest(format_search_t *state) {
    const quant_source_t *from = state->metric.source;
    outlier_summary_t outliers;
    TRY(summarize_outliers(&from->weights, from->importance, &outliers));
    bool may_prune;
    TRY(screen_sparsity(state, &may_prune));
    SCOPED(format_candidates_free) format_candidates_t list = {0};
    TRY(list_fast_candidates(state->rows, state->cols, outliers.worth_keeping, &list));
    runner_up_t favourite = {0};
    for (size_t i = 0; i < list.count; i++) {
        const format_candidate_t next = list.items[i];
        if (next.format.base.sparse ? !may_prune : state->only_sparse)
            continue;
        error_estimate_t guess = {.frobenius = INFINITY};
        bool may = false;
        TRY(consider(state, &next, &favourite, &guess));
        /* Column scales mend the error of small columns, but do little for the whole's. */
        if (!format_search_has_best(state) && guess.frobenius <= 3 * state->budget)
            TRY(may_gain_by_column_scales(state, &next.format, &may));
        if (may)
            TRY(add_with_column_scales(&list, i, state->rows, state->cols));
    }
    bool fits;
    return favourite.exists ? format_search_try(state, &favourite.which.format, &fits) : OK;
}

static format_t low_rank(size_t rank) {
    format_t subject;
    format_parse("lowrank", &subject);
    subject.inner_dim = rank;
    return subject;
}

size_t largest_rank_within(const format_search_t *state, double bits) {
    size_t rank = 0;
    for (; rank < min_size(LARGEST_FOUND_RANK, min_size(state->rows, state->cols)); rank++) {
        const format_t next = low_rank(rank + 1);
        if (format_search_bits(state, &next) > bits)
            break;
    }
    return rank;
}

/* The spectrum bounds only the truncation, so a rank that then misses is sought again with less. */
status_t find_low_rank(format_search_t *state, size_t largest_rank) {
    static const double shares[] = {0.995, 0.97, 0.85, 0.5, 0.2};
    bool fits = false;
    size_t tried = 0;
    for (size_t i = 0; i < COUNT_OF(shares) && !fits; i++) {
        size_t rank = 0;
        if (largest_rank && state->budget > 0)
            TRY(find_rank(state->metric.source, shares[i] * state->budget, largest_rank, &rank));
        if (!rank) {
            short_name_t outcome = {0};
            name_append(&outcome, "no rank up to %zu is within the budget", largest_rank);
            return format_search_record(state, "lowrank", NAN, NAN, false, outcome.text);
        }
        const format_t wanted = low_rank(rank);
        if (rank > tried)
            TRY(format_search_try(state, &wanted, &fits));
        tried = rank;
    }
    return OK;
}

status_t count_rounded_constants(const format_search_t *state, size_t *count) {
    const format_t *wanted = &state->best.requested;
    *count = 0;
    if (!format_search_has_best(state) || wanted->structure != STRUCTURE_SINGLE ||
        is_wide_float(&wanted->base) || state->best.weight_error.exact)
        return OK;
    return count_constant_columns(&state->metric.source->weights, count);
}

/* No measure of the weights shows what rounding such columns costs, so this is not left to size. */
static status_t keep_constant_columns(format_search_t *state) {
    size_t constant;
    TRY(count_rounded_constants(state, &constant));
    if (!constant)
        return OK;
    format_t wanted = state->best.requested;
    wanted.structure = STRUCTURE_OUTLIERS;
    wanted.inner_dim = constant;
    const measured_candidate_t plain = state->best;
    bool fits;
    state->best.bits = INFINITY;
    TRY(format_search_try(state, &wanted, &fits));
    if (!fits) {
        state->best.bits = plain.bits;
        return OK;
    }
    format_search_set_outcome(state, &plain,
                              "within the budget, but it would round constant columns");
    char *reason = state->choice->reason;
    snprintf(reason + strlen(reason), sizeof state->choice->reason - strlen(reason),
             ", with its %zu constant columns kept apart", constant);
    return OK;
}

static status_t find_within_budget(format_search_t *state) {
    TRY(find_smallest(state));
    if (state->only_sparse)
        return OK;
    return find_low_rank(
        state, largest_rank_within(state, fmin(SIZE_TIE_RATIO * state->smallest_bits, 32)));
}

/* Calibration data could be spent on a smaller format, at the cost of a less accurate model than
 * without it. That takes a budget from the user; by default it only improves the fit. */
static status_t find_no_coarser_than_uncalibrated(format_search_t *state) {
    SCOPED(quant_source_free) quant_source_t weights = {0};
    TRY(quant_source_open(&state->metric.source->weights, NULL, &weights));
    SCOPED(choice_free) format_choice_t unreported = {0};
    SCOPED(format_search_free) format_search_t alone = {0};
    TRY(format_search_create(&weights, NULL, state->options, &unreported, &alone));
    TRY(find_within_budget(&alone));
    const format_t usual = alone.best.requested;
    bool fits;
    if (!format_search_has_best(&alone))
        return find_within_budget(state);
    encoded_free(&alone.best.tensor);
    if (usual.structure == STRUCTURE_LOW_RANK) {
        state->min_bits = alone.best.bits;
        TRY(format_search_try(state, &usual, &fits));
    } else {
        format_t plain = {.base = usual.base};
        plain.base.column_scaled = false;
        state->min_bits = format_search_bits(state, &plain) / SIZE_TIE_RATIO;
    }
    return find_smallest(state);
}

status_t choose_auto_format(format_search_t *state) {
    format_choice_t *out = state->choice;
    const bool has_budget = state->options->has_budget;
    short_name_t slow = {0};
    if (!has_budget)
        TRY(find_exact(state, &slow));
    if (format_search_has_best(state)) {
        snprintf(out->reason, sizeof out->reason,
                 "the format that already holds these weights exactly");
        return OK;
    }
    const bool keeps_format = state->metric.calibration && !has_budget;
    TRY(keeps_format ? find_no_coarser_than_uncalibrated(state) : find_within_budget(state));
    snprintf(out->reason, sizeof out->reason,
             "the smallest fast format whose %s error is within %g%s",
             state->metric.calibration ? "output" : "weight", state->budget,
             keeps_format ? ", and that is no coarser than without calibration" : "");
    if (slow.text[0])
        snprintf(out->reason + strlen(out->reason), sizeof out->reason - strlen(out->reason),
                 "; --format %.24s would be exact, but slow", slow.text);
    return state->only_sparse ? OK : keep_constant_columns(state);
}
