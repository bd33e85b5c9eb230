/* The rules of choice: a forced format; else one that holds quantized weights exactly, as their
 * checkpoint's does; else the smallest fast one within the budget. A kernel library's offers take
 * the place of the last two. */
#include "probes/choice.h"

#include <math.h>
#include <stdio.h>

#include "probes/advice.h"
#include "probes/judge.h"
#include "probes/nominees.h"
#include "weights/fit/encode.h"
#include "weights/fit/lowrank.h"
#include "weights/fit/outliers.h"

enum { LARGEST_FOUND_RANK = 1024, OUTLIER_SHARE = 128 };
/* Past this many weights, a tensor is encoded again sooner than two encodings are held. */
enum { MOST_HELD_TWICE = 1 << 24 };

/* An encoding of the whole tensor, measured. */
typedef struct {
    encoded tensor;
    format wanted;     /* encoding it gives `tensor` again */
    bool is_set_aside; /* so `tensor` is empty for now */
    fidelity weights;
    double bits, error;
    size_t verdict;
} contender;

typedef struct {
    judge judge;
    const choice_options *options;
    double budget;
    size_t rows, cols;
    bool only_sparse;
    choice *out;
    contender best;
    double smallest_bits; /* of anything within the budget so far */
    offer_list offered;   /* of those that go by the names asked for */
} contest;

static void contender_free(contender *subject) {
    encoded_free(&subject->tensor);
}

static void contest_free(contest *state) {
    judge_free(&state->judge);
    contender_free(&state->best);
    offer_list_free(&state->offered);
}

static bool has_winner(const contest *state) {
    return state->best.tensor.part_count > 0 || state->best.is_set_aside;
}

static status record(contest *state, const char *name, double bits, double error, bool estimated,
                     const char *outcome) {
    choice *out = state->out;
    TRY(GROW(out->verdicts, out->verdict_count));
    verdict *added = &out->verdicts[out->verdict_count++];
    *added = (verdict){.bits = bits, .error = error, .estimated = estimated};
    snprintf(added->name, sizeof added->name, "%.47s", name);
    snprintf(added->outcome, sizeof added->outcome, "%s", outcome);
    return OK;
}

static void set_outcome(contest *state, const contender *subject, const char *outcome) {
    verdict *entry = &state->out->verdicts[subject->verdict];
    snprintf(entry->outcome, sizeof entry->outcome, "%s", outcome);
}

static status measure(contest *state, contender *subject) {
    static const activations unrounded;
    const choice_options *options = state->options;
    const format *stored = &subject->tensor.format;
    TRY(source_compare(state->judge.from, &subject->tensor, &subject->weights));
    TRY(judge_error(&state->judge, &subject->tensor, &subject->weights,
                    options->has_activations ? &options->activations : &unrounded,
                    &subject->error));
    subject->bits = format_bits_per_weight(stored, state->rows, state->cols);
    subject->verdict = state->out->verdict_count;
    return record(state, format_name(stored).text, subject->bits, subject->error, false,
                  "over the budget");
}

static status take(contest *state, const format *wanted) {
    TRY(encode(state->judge.from, wanted, &state->best.tensor));
    return measure(state, &state->best);
}

/* Encodes the whole tensor, and keeps the result if it is within the budget and the best so far. */
static status challenge(contest *state, const format *wanted, bool *fits) {
    if (has_winner(state) && state->rows * state->cols > MOST_HELD_TWICE) {
        encoded_free(&state->best.tensor);
        state->best.is_set_aside = true;
    }
    SCOPED(contender_free) contender rival = {.wanted = *wanted};
    TRY(encode(state->judge.from, wanted, &rival.tensor));
    TRY(measure(state, &rival));
    *fits = rival.error <= state->budget;
    if (!*fits)
        return OK;
    state->smallest_bits = fmin(state->smallest_bits, rival.bits);
    const double limit = SIZE_TIE * state->smallest_bits;
    const bool wins = !has_winner(state) || state->best.bits > limit ||
                      (rival.bits <= limit && rival.error < state->best.error);
    const contender *loser = wins ? &state->best : &rival;
    if (has_winner(state))
        set_outcome(state, loser,
                    loser->bits > limit ? "within the budget, but larger"
                                        : "as small, but no more accurate");
    if (wins) {
        const contender beaten = state->best;
        state->best = rival;
        rival = beaten;
    }
    return OK;
}

static status find_exact(contest *state) {
    SCOPED(nominee_list_free) nominee_list list = {0};
    TRY(exact_nominees(state->rows, state->cols, &list));
    for (const nominee *each = list.items; each < list.items + list.count; each++) {
        if (each->bits > MOST_EXACT_BITS || (state->only_sparse && !each->format.base.sparse))
            continue;
        bool found;
        TRY(encode_exactly(state->judge.from, &each->format, &state->best.tensor, &found));
        if (found && format_bits_per_weight(&state->best.tensor.format, state->rows, state->cols) <=
                         MOST_EXACT_BITS)
            return measure(state, &state->best);
    }
    encoded_free(&state->best.tensor);
    return record(state, "any exact format", NAN, NAN, false,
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
                     : record(state, "sparse24", NAN, guess.error, true,
                              "pruning alone is over the budget");
}

/* Of the nominees that tie with the winner, the one that a sample favours. */
typedef struct {
    const nominee *which;
    double error;
} runner_up;

static status record_estimate(contest *state, const nominee *each, double error,
                              const char *outcome) {
    return record(state, format_name(&each->format).text, each->bits, error, true, outcome);
}

static status consider(contest *state, const nominee *each, runner_up *favourite) {
    if (each->bits > SIZE_TIE * state->smallest_bits || (each->is_last_resort && has_winner(state)))
        return record(state, format_name(&each->format).text, each->bits, NAN, false,
                      "larger, so not tried");
    estimate guess;
    bool fits;
    TRY(judge_estimate(&state->judge, &each->format, &guess));
    if (guess.least > state->budget)
        return record_estimate(state, each, guess.error, "over the budget");
    if (!has_winner(state))
        return challenge(state, &each->format, &fits);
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
    return favourite.which ? challenge(state, &favourite.which->format, &fits) : OK;
}

static format low_rank(size_t rank) {
    format subject;
    format_parse("lowrank", &subject);
    subject.inner = rank;
    return subject;
}

static size_t largest_rank_within(const contest *state, double bits) {
    size_t rank = 0;
    for (; rank < min_size(LARGEST_FOUND_RANK, min_size(state->rows, state->cols)); rank++) {
        const format next = low_rank(rank + 1);
        if (format_bits_per_weight(&next, state->rows, state->cols) > bits)
            break;
    }
    return rank;
}

/* The spectrum bounds only the truncation, so a rank that then misses is sought again with less. */
static status find_low_rank(contest *state, size_t largest_rank) {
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
            return record(state, "lowrank", NAN, NAN, false, outcome.text);
        }
        const format wanted = low_rank(rank);
        if (rank > tried)
            TRY(challenge(state, &wanted, &fits));
        tried = rank;
    }
    return OK;
}

/* No measure of the weights shows what rounding such columns costs, so this is not left to size. */
static status keep_constant_columns(contest *state) {
    const source *from = state->judge.from;
    format wanted = state->best.wanted;
    size_t constant = 0;
    if (has_winner(state) && wanted.structure == SINGLE && !is_dense(&wanted.base) &&
        !state->best.weights.exact)
        TRY(count_constant_columns(&from->weights, &constant));
    if (!constant)
        return OK;
    wanted.structure = MIXED;
    wanted.inner = constant;
    const contender plain = state->best;
    bool fits;
    state->best.bits = INFINITY;
    TRY(challenge(state, &wanted, &fits));
    if (!fits) {
        state->best.bits = plain.bits;
        return OK;
    }
    set_outcome(state, &plain, "within the budget, but it would round constant columns");
    char *reason = state->out->reason;
    snprintf(reason + strlen(reason), sizeof state->out->reason - strlen(reason),
             ", with its %zu constant columns kept apart", constant);
    return OK;
}

static status choose_freely(contest *state) {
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

/* Settles whatever the name left open. */
static status choose_forced(contest *state) {
    const source *from = state->judge.from;
    format wanted = state->options->format;
    if (state->only_sparse) {
        TRY(choose_freely(state));
        TRY(format_parse("sparse24-int8", &wanted));
    } else if (wanted.structure == LOW_RANK && !wanted.inner) {
        wanted.inner = max_size(largest_rank_within(state, 16), 1);
        TRY(find_low_rank(state, wanted.inner));
    } else if (wanted.structure == LOW_RANK) {
        wanted.inner = min_size(wanted.inner, min_size(state->rows, state->cols));
    } else if (wanted.structure == MIXED) {
        outlier_summary outliers;
        TRY(summarize_outliers(&from->weights, from->importance, &outliers));
        wanted.inner =
            outliers.worth_keeping ? outliers.worth_keeping : divide_up(state->cols, OUTLIER_SHARE);
    }
    snprintf(state->out->reason, sizeof state->out->reason, "the format that was asked for");
    return has_winner(state) ? OK : take(state, &wanted);
}

/* Its weights have no error, but the budget also bounds that of a `rounding` that is not NULL. */
static status keep_given(contest *state, const activations *rounding) {
    const encoded *given = state->judge.from->given;
    const double bits = format_bits_per_weight(&given->format, state->rows, state->cols);
    choice *out = state->out;
    out->kept = true;
    snprintf(out->reason, sizeof out->reason, "the checkpoint's own codes and scales");
    contender_free(&state->best);
    state->best = (contender){.weights.exact = true, .bits = bits, .verdict = out->verdict_count};
    if (rounding)
        TRY(judge_error(&state->judge, given, &state->best.weights, rounding, &state->best.error));
    return record(state, format_name(&given->format).text, bits, state->best.error, false,
                  "chosen");
}

/* What a checkpoint stored gives way only to another format by name, or to a clearly smaller one
 * within an explicit budget. */
static status choose_over_given(contest *state) {
    const choice_options *options = state->options;
    const format *given = &state->judge.from->given->format;
    const double bits = format_bits_per_weight(given, state->rows, state->cols);
    if (options->has_format && !format_goes_by(given, &options->format))
        return choose_forced(state);
    state->smallest_bits = bits / (SIZE_TIE * SIZE_TIE);
    if (options->has_budget && !options->has_format && state->budget > 0)
        TRY(choose_freely(state));
    if (has_winner(state) && state->best.bits * SIZE_TIE <= bits)
        return record(state, format_name(given).text, bits, 0, false, "as stored, but larger");
    if (has_winner(state)) /* fitting may settle on wider scales than its name has */
        set_outcome(state, &state->best, "no smaller than what is stored");
    return keep_given(state, options->has_activations ? &options->activations : NULL);
}

static status judge_offer(const void *context, const encoded *tensor, const fidelity *weights,
                          const activations *rounding, double *error) {
    return judge_error(context, tensor, weights, rounding, error);
}

static status choose_offered(contest *state) {
    const choice_options *options = state->options;
    source *from = state->judge.from;
    TRY(offers_named(options->offers, options->offer_count,
                     options->has_format ? &options->format : NULL,
                     options->has_activations ? &options->activations : NULL, &state->offered));
    const offer *own = from->given ? offer_of(&state->offered, &from->given->format, NULL) : NULL;
    if (own)
        return keep_given(state, &own->activations);
    const offer_rule rule = {state->budget, state->judge.data ? judge_offer : NULL, &state->judge};
    SCOPED(offer_pick_free) offer_pick pick = {0};
    contender *best = &state->best;
    TRY(pick_offer(from, &state->offered, &rule, &pick, &best->tensor));
    for (const tried_offer *each = pick.tried; each < pick.tried + pick.count; each++)
        TRY(record(state, format_name(&each->which->format).text, each->bits, each->error,
                   each->estimated, each->outcome));
    *best = (contender){.tensor = best->tensor,
                        .weights = pick.winner->weights,
                        .bits = pick.winner->bits,
                        .error = pick.winner->error,
                        .verdict = (size_t)(pick.winner - pick.tried)};
    snprintf(state->out->reason, sizeof state->out->reason,
             best->error <= state->budget
                 ? "the kernel library's smallest format within %g"
                 : "the kernel library's most accurate format, since none is within %g",
             state->budget);
    return OK;
}

static const encoded *winner_of(const contest *state) {
    return state->out->kept ? state->judge.from->given : &state->best.tensor;
}

/* With calibration data, the coarsest and so fastest type that stays within the budget. */
static status choose_activations(contest *state) {
    static const char *const fastest_first[] = {"int8-row", "int8-b256", "int8"};
    const choice_options *options = state->options;
    choice *out = state->out;
    out->activations = options->has_activations ? options->activations : (activations){0};
    if (options->has_activations || !options->target_prefers_int8 || state->budget == 0 ||
        !is_integer_valued(&out->format.base))
        return OK;
    /* If the weights alone are over the budget, rounding X is not what matters. */
    if (!state->judge.data || state->best.error > state->budget)
        return activations_parse("int8", &out->activations);
    for (size_t i = 0; i < COUNT_OF(fastest_first); i++) {
        activations rounding;
        double error;
        TRY(activations_parse(fastest_first[i], &rounding));
        TRY(judge_error(&state->judge, winner_of(state), &state->best.weights, &rounding, &error));
        if (error <= state->budget) {
            out->activations = rounding;
            out->judged_error = error;
            break;
        }
    }
    return OK;
}

/* What is not offered gives way to the finest that is, by which the winner was judged. */
static void keep_to_offered_activations(contest *state) {
    choice *out = state->out;
    const offer *taken = offer_of(&state->offered, &out->format, &out->activations);
    if (!same_activations(&taken->activations, &out->activations))
        out->judged_error = state->best.error;
    out->activations = taken->activations;
}

status choose(source *from, const calibration *data, const choice_options *options, choice *out,
              encoded *tensor) {
    *out = (choice){0};
    SCOPED(contest_free) contest state = {.options = options,
                                          .budget = budget_of(options),
                                          .rows = from->weights.rows,
                                          .cols = from->weights.cols,
                                          .only_sparse =
                                              options->has_format && !options->format.base.bits,
                                          .out = out,
                                          .smallest_bits = INFINITY};
    TRY(judge_create(from, data, &state.judge));
    TRY(options->offer_count  ? choose_offered(&state)
        : from->given         ? choose_over_given(&state)
        : options->has_format ? choose_forced(&state)
                              : choose_freely(&state));
    if (state.best.is_set_aside)
        TRY(encode(from, &state.best.wanted, &state.best.tensor));
    if (!winner_of(&state)->part_count)
        return FAIL(CHECK_FAILED,
                    "no format is within %g with these activations; raise --max-error "
                    "or use finer --activations",
                    state.budget);
    out->format = winner_of(&state)->format;
    if (options->has_budget && !(state.best.error <= state.budget))
        return FAIL(CHECK_FAILED, "%s has an error of %.3g, past --max-error %g; raise it or %s",
                    format_name(&out->format).text, state.best.error, state.budget,
                    options->offer_count ? "use a kernel library with a finer format"
                                         : "leave the format to be chosen");
    set_outcome(&state, &state.best, "chosen");
    out->weight_error = state.best.weights.error;
    out->exact = state.best.weights.exact;
    out->judged_error = state.best.error;
    TRY(choose_activations(&state));
    if (options->offer_count)
        keep_to_offered_activations(&state);
    advise(out, state.cols, state.best.bits, state.budget);
    encoded_move(&state.best.tensor, tensor);
    return OK;
}

void choice_free(choice *subject) {
    free(subject->verdicts);
    *subject = (choice){0};
}

status choice_replay(source *from, const choice *chosen, encoded *tensor, bool *same) {
    *same = chosen->kept;
    if (chosen->kept)
        return OK;
    const status outcome = encode_as(from, &chosen->format, tensor);
    if (outcome != OK)
        return outcome == UNAVAILABLE ? OK : outcome;
    fidelity result;
    TRY(source_compare(from, tensor, &result));
    *same = fabs(result.error - chosen->weight_error) <= 1e-8 * result.error;
    return OK;
}
