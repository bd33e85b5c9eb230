/* The rules of choice: a forced format; else one that holds quantized weights exactly, as their
 * checkpoint's does; else the smallest fast one within the budget. A kernel library's offers take
 * the place of the last two. */
#include "probes/select/choice.h"

#include <math.h>
#include <stdio.h>

#include "probes/select/advice.h"
#include "probes/select/free_choice.h"
#include "probes/select/rounding.h"
#include "weights/quantize/encode.h"
#include "weights/quantize/outliers.h"

enum { OUTLIER_SHARE = 128 };

static status_t take(contest_t *state, const format_t *wanted) {
    state->best.wanted = *wanted;
    TRY(encode(state->judge.from, wanted, &state->best.tensor));
    return contest_measure(state, &state->best);
}

/* The weight error hides what rounding them costs, so the user would not otherwise find out. */
static status_t remark_on_constant_columns(contest_t *state) {
    size_t constant;
    TRY(count_rounded_constants(state, &constant));
    const short_name_t name = format_name(&state->best.wanted);
    if (constant)
        snprintf(state->out->remark, sizeof state->out->remark,
                 "%.40s rounds %zu nearly constant column%s, where inputs may be huge; "
                 "%.40s+outliers would be far more accurate on those",
                 name.text, constant, constant == 1 ? "" : "s", name.text);
    return OK;
}

/* Settles whatever the name left open. */
static status_t choose_forced(contest_t *state) {
    const source_t *from = state->judge.from;
    format_t wanted = state->options->format;
    if (state->only_sparse) {
        TRY(choose_freely(state));
        TRY(format_parse("sparse24-int8", &wanted));
    } else if (wanted.structure == STRUCTURE_LOW_RANK && !wanted.inner_dim) {
        wanted.inner_dim = max_size(largest_rank_within(state, 16), 1);
        TRY(find_low_rank(state, wanted.inner_dim));
    } else if (wanted.structure == STRUCTURE_LOW_RANK) {
        wanted.inner_dim = min_size(wanted.inner_dim, min_size(state->rows, state->cols));
    } else if (wanted.structure == STRUCTURE_OUTLIERS) {
        outlier_summary_t outliers;
        TRY(summarize_outliers(&from->weights, from->importance, &outliers));
        wanted.inner_dim =
            outliers.worth_keeping ? outliers.worth_keeping : divide_up(state->cols, OUTLIER_SHARE);
    }
    snprintf(state->out->reason, sizeof state->out->reason, "the format that was asked for");
    if (!has_winner(state))
        TRY(take(state, &wanted));
    if (state->best.error > state->budget)
        TRY(try_column_scales(state));
    return remark_on_constant_columns(state);
}

/* Its weights have no error, but the budget also bounds that of a `rounding` that is not NULL. */
static status_t keep_given(contest_t *state, const activations_t *rounding) {
    const encoded_t *given = state->judge.from->given;
    const double bits = contest_bits(state, &given->format);
    choice_t *out = state->out;
    out->kept = true;
    snprintf(out->reason, sizeof out->reason, "the checkpoint's own codes and scales");
    encoded_free(&state->best.tensor);
    state->best = (contender_t){.weights.exact = true, .bits = bits, .verdict = out->verdict_count};
    if (rounding && state->judge.data)
        TRY(judge_error(&state->judge, given, rounding, &state->best.parts));
    state->best.error = budgeted_error(&state->best.parts);
    return contest_record(state, format_name(&given->format).text, bits, state->best.error, false,
                          "chosen");
}

/* What a checkpoint stored gives way only to another format by name, or to a clearly smaller one
 * within an explicit budget. */
static status_t choose_over_given(contest_t *state) {
    const choice_options_t *options = state->options;
    const format_t *given = &state->judge.from->given->format;
    const double bits = contest_bits(state, given);
    if (options->has_format && !format_matches_name(given, &options->format))
        return choose_forced(state);
    state->smallest_bits = bits / (SIZE_TIE * SIZE_TIE);
    if (options->has_budget && !options->has_format && state->budget > 0)
        TRY(choose_freely(state));
    if (has_winner(state) && state->best.bits * SIZE_TIE <= bits)
        return contest_record(state, format_name(given).text, bits, 0, false,
                              "as stored, but larger");
    if (has_winner(state)) /* fitting may settle on wider scales than its name has */
        contest_set_outcome(state, &state->best, "no smaller than what is stored");
    return keep_given(state, options->has_activations ? &options->activations : NULL);
}

static status_t judge_offer(const void *context, const encoded_t *tensor,
                            const activations_t *rounding, quantization_error_t *error) {
    return judge_error(context, tensor, rounding, error);
}

static status_t choose_offered(contest_t *state) {
    const choice_options_t *options = state->options;
    source_t *from = state->judge.from;
    TRY(offers_named(options->offers, options->offer_count,
                     options->has_format ? &options->format : NULL,
                     options->has_activations ? &options->activations : NULL, &state->offered));
    const offer_t *own = from->given ? offer_of(&state->offered, &from->given->format, NULL) : NULL;
    if (own)
        return keep_given(state, &own->activations);
    const offer_rule_t rule = {state->budget, state->judge.data ? judge_offer : NULL,
                               &state->judge};
    SCOPED(offer_pick_free) offer_pick_t pick = {0};
    contender_t *best = &state->best;
    TRY(pick_offer(from, &state->offered, &rule, &pick, &best->tensor));
    for (const tried_offer_t *each = pick.tried; each < pick.tried + pick.count; each++)
        TRY(contest_record(state, format_name(&each->which->format).text, each->bits, each->error,
                           each->estimated, each->outcome));
    *best = (contender_t){.tensor = best->tensor,
                          .weights = pick.winner->weights,
                          .parts = pick.winner->parts,
                          .bits = pick.winner->bits,
                          .error = pick.winner->error,
                          .verdict = (size_t)(pick.winner - pick.tried)};
    snprintf(state->out->reason, sizeof state->out->reason,
             best->error <= state->budget
                 ? "the kernel library's smallest format within %g"
                 : "the kernel library's most accurate format of that name; none is within %g",
             state->budget);
    return OK;
}

status_t choose(source_t *from, const calibration_t *data, const choice_options_t *options,
                choice_t *out, encoded_t *tensor) {
    SCOPED(contest_free) contest_t state = {0};
    TRY(contest_create(from, data, options, out, &state));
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
    /* The default budget gives way to a named format, but not to what a library happens to have. */
    const bool is_binding =
        options->has_budget || (options->offer_count && !options->has_format && !out->kept);
    if (is_binding && !(state.best.error <= state.budget))
        return FAIL(CHECK_FAILED, "%s has an error of %.3g, past %s %g; %s or %s",
                    format_name(&out->format).text, state.best.error,
                    options->has_budget ? "--max-error" : "the default budget of", state.budget,
                    options->has_budget ? "raise it" : "give a larger --max-error",
                    options->offer_count ? "use a kernel library with a finer format"
                                         : "leave the format to be chosen");
    contest_set_outcome(&state, &state.best, "chosen");
    out->weight_error = state.best.weights.error;
    out->exact = state.best.weights.exact;
    out->error = state.best.parts;
    TRY(choose_activations(&state));
    advise(out, state.cols, state.best.bits, state.budget);
    encoded_move(&state.best.tensor, tensor);
    return OK;
}

void choice_free(choice_t *subject) {
    free(subject->verdicts);
    *subject = (choice_t){0};
}

status_t choice_replay(source_t *from, const choice_t *chosen, encoded_t *tensor, bool *same) {
    *same = chosen->kept;
    if (chosen->kept)
        return OK;
    const status_t outcome = encode_as(from, &chosen->format, tensor);
    if (outcome != OK)
        return outcome == UNAVAILABLE ? OK : outcome;
    fidelity_t result;
    TRY(source_compare(from, tensor, &result));
    *same = fabs(result.error - chosen->weight_error) <= 1e-8 * result.error;
    return OK;
}
