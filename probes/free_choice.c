/* Goes through the nominees, on a sample of rows before the whole. */
#include "probes/free_choice.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#include "probes/nominees.h"
#include "weights/fit/exact.h"
#include "weights/fit/lowrank.h"
#include "weights/fit/outliers.h"

enum { LARGEST_FOUND_RANK = 1024 };

static status find_exact(contest *state) {
    SCOPED(nominee_list_free) nominee_list list = {0};
    TRY(exact_nominees(state->rows, state->cols, &list));
    for (const nominee *each = list.items; each < list.items + list.count; each++) {
        if (each->bits > MOST_EXACT_BITS || (state->only_sparse && !each->format.base.sparse))
            continue;
        bool found;
        TRY(encode_exactly(state->judge.from, &each->format, &state->best.tensor, &found));
        if (found && contest_bits(state, &state->best.tensor.format) <= MOST_EXACT_BITS)
            return contest_measure(state, &state->best);
    }
    encoded_free(&state->best.tensor);
    return contest_record(state, "any exact format", NAN, NAN, false,
                          "none of 9 bits or fewer holds these values");
}

/* Pruning's own error rules out every 2:4 format at once. */
static status screen_sparsity(contest *state, bool *possible) {
    const format pruned = {
        .base = {.bits = 32, .map = MAP_FLOAT, .exponent_bits = 8, .sparse = true}};
    estimate guess;
    TRY(judge_estimate(&state->judge, &pruned, &guess));
    *possible = guess.least <= state->budget;
    return *possible ? OK
                     : contest_record(state, "sparse24", NAN, guess.error, true,
                                      "pruning alone is over the budget");
}

/* Of the nominees that tie with the winner, the one that a sample favours. */
typedef struct {
    const nominee *which;
    double error;
} runner_up;

static status record_estimate(contest *state, const nominee *each, double error,
                              const char *outcome) {
    return contest_record(state, format_name(&each->format).text, each->bits, error, true, outcome);
}

static status consider(contest *state, const nominee *each, runner_up *favourite) {
    if (each->bits > SIZE_TIE * state->smallest_bits || (each->is_last_resort && has_winner(state)))
        return contest_record(state, format_name(&each->format).text, each->bits, NAN, false,
                              "larger, so not tried");
    estimate guess;
    bool fits;
    TRY(judge_estimate(&state->judge, &each->format, &guess));
    if (guess.least > state->budget)
        return record_estimate(state, each, guess.error, "over the budget");
    if (!has_winner(state))
        return contest_challenge(state, &each->format, &fits);
    runner_up loser = {each, guess.error};
    if (guess.least < state->best.error && (!favourite->which || guess.error < favourite->error)) {
        loser = *favourite;
        *favourite = (runner_up){each, guess.error};
    }
    return loser.which
               ? record_estimate(state, loser.which, loser.error, "as small, but no more accurate")
               : OK;
}

static status find_smallest(contest *state) {
    const source *from = state->judge.from;
    outlier_summary outliers;
    TRY(summarize_outliers(&from->weights, from->importance, &outliers));
    bool may_prune;
    TRY(screen_sparsity(state, &may_prune));
    SCOPED(nominee_list_free) nominee_list list = {0};
    TRY(fast_nominees(state->rows, state->cols, outliers.worth_keeping, &list));
    runner_up favourite = {0};
    for (const nominee *each = list.items; each < list.items + list.count; each++)
        if (each->format.base.sparse ? may_prune : !state->only_sparse)
            TRY(consider(state, each, &favourite));
    bool fits;
    return favourite.which ? contest_challenge(state, &favourite.which->format, &fits) : OK;
}

static format low_rank(size_t rank) {
    format subject;
    format_parse("lowrank", &subject);
    subject.inner = rank;
    return subject;
}

size_t largest_rank_within(const contest *state, double bits) {
    size_t rank = 0;
    for (; rank < min_size(LARGEST_FOUND_RANK, min_size(state->rows, state->cols)); rank++) {
        const format next = low_rank(rank + 1);
        if (contest_bits(state, &next) > bits)
            break;
    }
    return rank;
}

/* The spectrum bounds only the truncation, so a rank that then misses is sought again with less. */
status find_low_rank(contest *state, size_t largest_rank) {
    static const double shares[] = {0.995, 0.97, 0.85, 0.5};
    bool fits = false;
    size_t tried = 0;
    for (size_t i = 0; i < COUNT_OF(shares) && !fits; i++) {
        size_t rank = 0;
        if (largest_rank && state->budget > 0)
            TRY(find_rank(state->judge.from, shares[i] * state->budget, largest_rank, &rank));
        if (!rank) {
            short_name outcome = {0};
            name_append(&outcome, "no rank up to %zu is within the budget", largest_rank);
            return contest_record(state, "lowrank", NAN, NAN, false, outcome.text);
        }
        const format wanted = low_rank(rank);
        if (rank > tried)
            TRY(contest_challenge(state, &wanted, &fits));
        tried = rank;
    }
    return OK;
}

status count_rounded_constants(const contest *state, size_t *count) {
    const format *wanted = &state->best.wanted;
    *count = 0;
    if (!has_winner(state) || wanted->structure != SINGLE || is_dense(&wanted->base) ||
        state->best.weights.exact)
        return OK;
    return count_constant_columns(&state->judge.from->weights, count);
}

/* No measure of the weights shows what rounding such columns costs, so this is not left to size. */
static status keep_constant_columns(contest *state) {
    size_t constant;
    TRY(count_rounded_constants(state, &constant));
    if (!constant)
        return OK;
    format wanted = state->best.wanted;
    wanted.structure = MIXED;
    wanted.inner = constant;
    const contender plain = state->best;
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

status choose_freely(contest *state) {
    choice *out = state->out;
    if (!state->options->has_budget)
        TRY(find_exact(state));
    if (has_winner(state)) {
        snprintf(out->reason, sizeof out->reason,
                 "the format that already holds these weights exactly");
        return OK;
    }
    TRY(find_smallest(state));
    if (!state->only_sparse)
        TRY(find_low_rank(state,
                          largest_rank_within(state, fmin(SIZE_TIE * state->smallest_bits, 32))));
    snprintf(out->reason, sizeof out->reason,
             "the smallest fast format whose %s error is within %g",
             state->judge.data ? "output" : "weight", state->budget);
    return state->only_sparse ? OK : keep_constant_columns(state);
}
