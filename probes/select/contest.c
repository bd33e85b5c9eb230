/* Measures encodings, and keeps the best. */
#include "probes/select/contest.h"

#include <math.h>
#include <stdio.h>

#include "probes/select/nominees.h"
#include "weights/quantize/encode.h"

/* Past this many weights, a tensor is encoded again sooner than two encodings are held. */
enum { MOST_HELD_TWICE = 1 << 24 };

static void contender_free(contender *subject) {
    encoded_free(&subject->tensor);
}

status contest_create(source *from, const calibration *data, const choice_options *options,
                      choice *chosen, contest *out) {
    *chosen = (choice){.is_calibrated = data};
    *out = (contest){.options = options,
                     .budget = budget_of(options),
                     .rows = from->weights.rows,
                     .cols = from->weights.cols,
                     .only_sparse = options->has_format && !options->format.base.bits,
                     .out = chosen,
                     .smallest_bits = INFINITY};
    return judge_create(from, data, &out->judge);
}

void contest_free(contest *state) {
    judge_free(&state->judge);
    contender_free(&state->best);
    offer_list_free(&state->offered);
}

status contest_record(contest *state, const char *name, double bits, double error, bool estimated,
                      const char *outcome) {
    choice *out = state->out;
    TRY(GROW(out->verdicts, out->verdict_count));
    verdict *added = &out->verdicts[out->verdict_count++];
    *added = (verdict){.bits = bits, .error = error, .estimated = estimated};
    snprintf(added->name, sizeof added->name, "%.47s", name);
    snprintf(added->outcome, sizeof added->outcome, "%s", outcome);
    return OK;
}

void contest_set_outcome(contest *state, const contender *subject, const char *outcome) {
    verdict *entry = &state->out->verdicts[subject->verdict];
    snprintf(entry->outcome, sizeof entry->outcome, "%s", outcome);
}

status contest_measure(contest *state, contender *subject) {
    static const activations unrounded;
    const choice_options *options = state->options;
    const format *stored = &subject->tensor.format;
    TRY(source_compare(state->judge.from, &subject->tensor, &subject->weights));
    TRY(judge_error(&state->judge, &subject->tensor,
                    options->has_activations ? &options->activations : &unrounded,
                    &subject->parts));
    subject->error = budgeted_error(&subject->parts);
    subject->bits = contest_bits(state, stored);
    subject->verdict = state->out->verdict_count;
    return contest_record(state, nominee_name(&subject->wanted).text, subject->bits, subject->error,
                          false, "over the budget");
}

status contest_challenge(contest *state, const format *wanted, bool *fits) {
    if (has_winner(state) && state->rows * state->cols > MOST_HELD_TWICE) {
        encoded_free(&state->best.tensor);
        state->best.is_set_aside = true;
    }
    SCOPED(contender_free) contender rival = {.wanted = *wanted};
    TRY(encode(state->judge.from, wanted, &rival.tensor));
    TRY(contest_measure(state, &rival));
    *fits = rival.error <= state->budget;
    if (!*fits)
        return OK;
    state->smallest_bits = fmin(state->smallest_bits, rival.bits);
    const double limit = SIZE_TIE * state->smallest_bits;
    const bool wins = !has_winner(state) || state->best.bits > limit ||
                      (rival.bits <= limit && rival.error < state->best.error);
    const contender *loser = wins ? &state->best : &rival;
    if (has_winner(state))
        contest_set_outcome(state, loser,
                            loser->bits > limit ? "within the budget, but larger"
                                                : "as small, but no more accurate");
    if (wins) {
        const contender beaten = state->best;
        state->best = rival;
        rival = beaten;
    }
    return OK;
}
