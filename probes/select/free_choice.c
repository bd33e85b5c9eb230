/* Goes through the nominees, on a sample of rows before the whole. */
#include "probes/select/free_choice.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#include "probes/select/nominees.h"
#include "weights/quantize/exact.h"
#include "weights/quantize/lowrank.h"
#include "weights/quantize/outliers.h"

enum { LARGEST_FOUND_RANK = 1024 };

/* Kernels look up 16 entries with one shuffle. A wider palette takes many times int8's time. */
static bool is_slow_palette(const format_t *stored) {
    return stored->base.map == MAP_TABLE && stored->base.bits > 4;
}

/* `slow` gets the name of a palette that would have been exact. */
static status_t find_exact(contest_t *state, short_name_t *slow) {
    SCOPED(nominee_list_free) nominee_list_t list = {0};
    TRY(exact_nominees(state->rows, state->cols, &list));
    encoded_t *tensor = &state->best.tensor;
    for (const nominee_t *each = list.items; each < list.items + list.count; each++) {
        if (each->bits > MAX_EXACT_BITS || (state->only_sparse && !each->format.base.sparse))
            continue;
        bool found;
        TRY(encode_exactly(state->judge.from, &each->format, tensor, &found));
        if (!found || contest_bits(state, &tensor->format) > MAX_EXACT_BITS)
            continue;
        state->best.wanted = each->format;
        if (!is_slow_palette(&each->format))
            return contest_measure(state, &state->best);
        encoded_free(tensor);
        *slow = format_name(&each->format);
        return contest_record(state, slow->text, each->bits, 0, false, "exact, but slow");
    }
    encoded_free(tensor);
    return contest_record(state, "any exact format", NAN, NAN, false,
                          "none of 9 bits or fewer holds these values");
}

/* Pruning's own error rules out every 2:4 format at once. */
static status_t screen_sparsity(contest_t *state, bool *possible) {
    const format_t pruned = {
        .base = {.bits = 32, .map = MAP_FLOAT, .exponent_bits = 8, .sparse = true}};
    estimate_t guess;
    TRY(judge_estimate(&state->judge, &pruned, &guess));
    *possible = guess.least <= state->budget;
    return *possible ? OK
                     : contest_record(state, "sparse24", NAN, guess.error, true,
                                      "pruning alone is over the budget");
}

/* Of the nominees that tie with the winner, the one that a sample favours. */
typedef struct {
    bool exists;
    nominee_t which;
    double error;
} runner_up_t;

static status_t record_estimate(contest_t *state, const nominee_t *each, double error,
                                const char *outcome) {
    return contest_record(state, nominee_name(&each->format).text, each->bits, error, true,
                          outcome);
}

/* `guess` is left alone if the nominee is not tried. */
static status_t consider(contest_t *state, const nominee_t *each, runner_up_t *favourite,
                         estimate_t *guess) {
    const short_name_t name = nominee_name(&each->format);
    if (each->bits < state->min_bits)
        return contest_record(state, name.text, each->bits, NAN, false,
                              "too coarse for the weights alone");
    if (each->bits > SIZE_TIE * state->smallest_bits || (each->is_last_resort && has_winner(state)))
        return contest_record(state, name.text, each->bits, NAN, false, "larger, so not tried");
    bool fits;
    TRY(judge_estimate(&state->judge, &each->format, guess));
    if (guess->least > state->budget)
        return record_estimate(state, each, guess->error, "over the budget");
    if (!has_winner(state))
        return contest_challenge(state, &each->format, &fits);
    runner_up_t loser = {true, *each, guess->error};
    if (guess->least < state->best.error &&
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
static status_t may_gain_by_column_scales(contest_t *state, const format_t *wanted, bool *may) {
    static const double min_imbalance = 2;
    *may = !state->judge.data && wanted->structure != STRUCTURE_LOW_RANK &&
           !is_wide_float(&wanted->base) && !wanted->base.column_scaled;
    const balance_t *sizes;
    if (*may)
        TRY(source_balance(state->judge.from, &sizes));
    *may = *may && imbalance(sizes, COLUMNS_AXIS) >= min_imbalance;
    return OK;
}

static double typical_error(const quantization_error_t *error) {
    return fmax(error->lines[ROWS_AXIS].typical, error->lines[COLUMNS_AXIS].typical);
}

status_t try_column_scales(contest_t *state) {
    contender_t *best = &state->best;
    format_t wanted = best->wanted;
    bool may, fits;
    TRY(may_gain_by_column_scales(state, &wanted, &may));
    if (!may)
        return OK;
    wanted.base.column_scaled = true;
    estimate_t guess;
    TRY(judge_estimate(&state->judge, &wanted, &guess));
    const contender_t plain = *best;
    const double budget = state->budget;
    state->budget = fmax(budget, typical_error(&best->parts) / 2);
    const status_t outcome =
        guess.least <= state->budget ? contest_challenge(state, &wanted, &fits) : OK;
    state->budget = budget;
    contest_set_outcome(state, &plain, "over the budget");
    return outcome;
}

static status_t find_smallest(contest_t *state) {
    const source_t *from = state->judge.from;
    outlier_summary_t outliers;
    TRY(summarize_outliers(&from->weights, from->importance, &outliers));
    bool may_prune;
    TRY(screen_sparsity(state, &may_prune));
    SCOPED(nominee_list_free) nominee_list_t list = {0};
    TRY(fast_nominees(state->rows, state->cols, outliers.worth_keeping, &list));
    runner_up_t favourite = {0};
    for (size_t i = 0; i < list.count; i++) {
        const nominee_t next = list.items[i];
        if (next.format.base.sparse ? !may_prune : state->only_sparse)
            continue;
        estimate_t guess = {.whole = INFINITY};
        bool may = false;
        TRY(consider(state, &next, &favourite, &guess));
        /* Column scales mend the error of small columns, but do little for the whole's. */
        if (!has_winner(state) && guess.whole <= 3 * state->budget)
            TRY(may_gain_by_column_scales(state, &next.format, &may));
        if (may)
            TRY(add_with_column_scales(&list, i, state->rows, state->cols));
    }
    bool fits;
    return favourite.exists ? contest_challenge(state, &favourite.which.format, &fits) : OK;
}

static format_t low_rank(size_t rank) {
    format_t subject;
    format_parse("lowrank", &subject);
    subject.inner_dim = rank;
    return subject;
}

size_t largest_rank_within(const contest_t *state, double bits) {
    size_t rank = 0;
    for (; rank < min_size(LARGEST_FOUND_RANK, min_size(state->rows, state->cols)); rank++) {
        const format_t next = low_rank(rank + 1);
        if (contest_bits(state, &next) > bits)
            break;
    }
    return rank;
}

/* The spectrum bounds only the truncation, so a rank that then misses is sought again with less. */
status_t find_low_rank(contest_t *state, size_t largest_rank) {
    static const double shares[] = {0.995, 0.97, 0.85, 0.5, 0.2};
    bool fits = false;
    size_t tried = 0;
    for (size_t i = 0; i < COUNT_OF(shares) && !fits; i++) {
        size_t rank = 0;
        if (largest_rank && state->budget > 0)
            TRY(find_rank(state->judge.from, shares[i] * state->budget, largest_rank, &rank));
        if (!rank) {
            short_name_t outcome = {0};
            name_append(&outcome, "no rank up to %zu is within the budget", largest_rank);
            return contest_record(state, "lowrank", NAN, NAN, false, outcome.text);
        }
        const format_t wanted = low_rank(rank);
        if (rank > tried)
            TRY(contest_challenge(state, &wanted, &fits));
        tried = rank;
    }
    return OK;
}

status_t count_rounded_constants(const contest_t *state, size_t *count) {
    const format_t *wanted = &state->best.wanted;
    *count = 0;
    if (!has_winner(state) || wanted->structure != STRUCTURE_SINGLE ||
        is_wide_float(&wanted->base) || state->best.weights.exact)
        return OK;
    return count_constant_columns(&state->judge.from->weights, count);
}

/* No measure of the weights shows what rounding such columns costs, so this is not left to size. */
static status_t keep_constant_columns(contest_t *state) {
    size_t constant;
    TRY(count_rounded_constants(state, &constant));
    if (!constant)
        return OK;
    format_t wanted = state->best.wanted;
    wanted.structure = STRUCTURE_OUTLIERS;
    wanted.inner_dim = constant;
    const contender_t plain = state->best;
    bool fits;
    state->best.bits = INFINITY;
    TRY(contest_challenge(state, &wanted, &fits));
    if (!fits) {
        state->best.bits = plain.bits;
        return OK;
    }
    contest_set_outcome(state, &plain, "within the budget, but it would round constant columns");
    char *reason = state->out->reason;
    snprintf(reason + strlen(reason), sizeof state->out->reason - strlen(reason),
             ", with its %zu constant columns kept apart", constant);
    return OK;
}

static status_t find_within_budget(contest_t *state) {
    TRY(find_smallest(state));
    if (state->only_sparse)
        return OK;
    return find_low_rank(state,
                         largest_rank_within(state, fmin(SIZE_TIE * state->smallest_bits, 32)));
}

/* Calibration data could be spent on a smaller format, at the cost of a less accurate model than
 * without it. That takes a budget from the user; by default it only improves the fit. */
static status_t find_no_coarser_than_uncalibrated(contest_t *state) {
    SCOPED(source_free) source_t weights = {0};
    TRY(source_open(&state->judge.from->weights, NULL, &weights));
    SCOPED(choice_free) choice_t unreported = {0};
    SCOPED(contest_free) contest_t alone = {0};
    TRY(contest_create(&weights, NULL, state->options, &unreported, &alone));
    TRY(find_within_budget(&alone));
    const format_t usual = alone.best.wanted;
    bool fits;
    if (!has_winner(&alone))
        return find_within_budget(state);
    encoded_free(&alone.best.tensor);
    if (usual.structure == STRUCTURE_LOW_RANK) {
        state->min_bits = alone.best.bits;
        TRY(contest_challenge(state, &usual, &fits));
    } else {
        format_t plain = {.base = usual.base};
        plain.base.column_scaled = false;
        state->min_bits = contest_bits(state, &plain) / SIZE_TIE;
    }
    return find_smallest(state);
}

status_t choose_freely(contest_t *state) {
    choice_t *out = state->out;
    const bool has_budget = state->options->has_budget;
    short_name_t slow = {0};
    if (!has_budget)
        TRY(find_exact(state, &slow));
    if (has_winner(state)) {
        snprintf(out->reason, sizeof out->reason,
                 "the format that already holds these weights exactly");
        return OK;
    }
    const bool keeps_format = state->judge.data && !has_budget;
    TRY(keeps_format ? find_no_coarser_than_uncalibrated(state) : find_within_budget(state));
    snprintf(out->reason, sizeof out->reason,
             "the smallest fast format whose %s error is within %g%s",
             state->judge.data ? "output" : "weight", state->budget,
             keeps_format ? ", and that is no coarser than without calibration" : "");
    if (slow.text[0])
        snprintf(out->reason + strlen(out->reason), sizeof out->reason - strlen(out->reason),
                 "; --format %.24s would be exact, but slow", slow.text);
    return state->only_sparse ? OK : keep_constant_columns(state);
}
