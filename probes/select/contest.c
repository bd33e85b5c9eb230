/* Measures encodings, and keeps the best. */
#include "probes/select/contest.h"

#include <math.h>
#include <stdio.h>

#include "probes/select/nominees.h"
#include "weights/quantize/encode.h"

/* Past this many weights, a tensor is encoded again sooner than two encodings are held. */
enum { MAX_HELD_TWICE = 1 << 24 };

static void contender_free(contender_t *subject) {
    encoded_free(&subject->tensor);
}

status_t contest_create(source_t *from, const calibration_t *data, const choice_options_t *options,
                        choice_t *chosen, contest_t *out) {
    *chosen = (choice_t){.is_calibrated = data};
    *out = (contest_t){.options = options,
                       .budget = budget_of(options),
                       .rows = from->weights.rows,
                       .cols = from->weights.cols,
                       .only_sparse = options->has_format && !options->format.base.bits,
                       .out = chosen,
                       .smallest_bits = INFINITY};
    return judge_create(from, data, &out->judge);
}

void contest_free(contest_t *state) {
    judge_free(&state->judge);
    contender_free(&state->best);
    offer_list_free(&state->offered);
}

status_t contest_record(contest_t *state, const char *name, double bits, double error,
                        bool estimated, const char *outcome) {
    choice_t *out = state->out;
    TRY(GROW(out->verdicts, out->verdict_count));
    verdict_t *added = &out->verdicts[out->verdict_count++];
    *added = (verdict_t){.bits = bits, .error = error, .estimated = estimated};
    snprintf(added->name, sizeof added->name, "%.47s", name);
    snprintf(added->outcome, sizeof added->outcome, "%s", outcome);
    return OK;
}

void contest_set_outcome(contest_t *state, const contender_t *subject, const char *outcome) {
    verdict_t *entry = &state->out->verdicts[subject->verdict];
    snprintf(entry->outcome, sizeof entry->outcome, "%s", outcome);
}

status_t contest_measure(contest_t *state, contender_t *subject) {
    static const activations_t unrounded;
    const choice_options_t *options = state->options;
    const format_t *stored = &subject->tensor.format;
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

status_t contest_challenge(contest_t *state, const format_t *wanted, bool *fits) {
    if (has_winner(state) && state->rows * state->cols > MAX_HELD_TWICE) {
        encoded_free(&state->best.tensor);
        state->best.is_set_aside = true;
    }
    SCOPED(contender_free) contender_t rival = {.wanted = *wanted};
    TRY(encode(state->judge.from, wanted, &rival.tensor));
    TRY(contest_measure(state, &rival));
    *fits = rival.error <= state->budget;
    if (!*fits)
        return OK;
    state->smallest_bits = fmin(state->smallest_bits, rival.bits);
    const double limit = SIZE_TIE * state->smallest_bits;
    const bool wins = !has_winner(state) || state->best.bits > limit ||
                      (rival.bits <= limit && rival.error < state->best.error);
    const contender_t *loser = wins ? &state->best : &rival;
    if (has_winner(state))
        contest_set_outcome(state, loser,
                            loser->bits > limit ? "within the budget, but larger"
                                                : "as small, but no more accurate");
    if (wins) {
        const contender_t beaten = state->best;
        state->best = rival;
        rival = beaten;
    }
    return OK;
}
