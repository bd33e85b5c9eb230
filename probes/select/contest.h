/* A choice in the making: the best encoding so far, and what became of each nominee. */
#ifndef PROBES_SELECT_CONTEST_H
#define PROBES_SELECT_CONTEST_H

#include "probes/select/choice.h"
#include "probes/select/judge.h"

/* An encoding of the whole tensor, measured. */
typedef struct {
    encoded_t tensor;
    format_t wanted;   /* encoding it gives `tensor` again */
    bool is_set_aside; /* so `tensor` is empty for now */
    fidelity_t weights;
    quantization_error_t parts; /* of `error` */
    double bits, error;
    size_t verdict;
} contender_t;

typedef struct {
    judge_t judge;
    const choice_options_t *options;
    double budget;
    size_t rows, cols;
    bool only_sparse;
    choice_t *out;
    contender_t best;
    double smallest_bits; /* of anything within the budget so far */
    double min_bits;      /* nothing smaller is tried */
    offer_list_t offered; /* of those that go by the names asked for */
} contest_t;

/* `data` may be NULL. Verdicts go to `chosen`. */
status_t contest_create(source_t *from, const calibration_t *data, const choice_options_t *options,
                        choice_t *chosen, contest_t *out);
void contest_free(contest_t *state);

static inline bool has_winner(const contest_t *state) {
    return state->best.tensor.part_count > 0 || state->best.is_set_aside;
}

static inline const encoded_t *winner_of(const contest_t *state) {
    return state->out->kept ? state->judge.from->given : &state->best.tensor;
}

/* Of a format at the tensor's shape. */
static inline double contest_bits(const contest_t *state, const format_t *subject) {
    return format_bits_per_weight(subject, state->rows, state->cols);
}

/* Adds a verdict to the choice. */
status_t contest_record(contest_t *state, const char *name, double bits, double error,
                        bool estimated, const char *outcome);
void contest_set_outcome(contest_t *state, const contender_t *subject, const char *outcome);

/* Fills in the rest of a contender that has its tensor, and gives it a verdict. */
status_t contest_measure(contest_t *state, contender_t *subject);

/* Encodes the whole tensor, and keeps the result if it is within the budget and the best so far. */
status_t contest_challenge(contest_t *state, const format_t *wanted, bool *fits);

#endif
