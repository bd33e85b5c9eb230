/* A choice in the making: the best encoding so far, and what became of each nominee. */
#ifndef PROBES_SELECT_CONTEST_H
#define PROBES_SELECT_CONTEST_H

#include "probes/select/choice.h"
#include "probes/select/judge.h"

/* An encoding of the whole tensor, measured. */
typedef struct {
    encoded tensor;
    format wanted;     /* encoding it gives `tensor` again */
    bool is_set_aside; /* so `tensor` is empty for now */
    fidelity weights;
    quantization_error parts; /* of `error` */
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
    double min_bits;      /* nothing smaller is tried */
    offer_list offered;   /* of those that go by the names asked for */
} contest;

/* `data` may be NULL. Verdicts go to `chosen`. */
status contest_create(source *from, const calibration *data, const choice_options *options,
                      choice *chosen, contest *out);
void contest_free(contest *state);

static inline bool has_winner(const contest *state) {
    return state->best.tensor.part_count > 0 || state->best.is_set_aside;
}

static inline const encoded *winner_of(const contest *state) {
    return state->out->kept ? state->judge.from->given : &state->best.tensor;
}

/* Of a format at the tensor's shape. */
static inline double contest_bits(const contest *state, const format *subject) {
    return format_bits_per_weight(subject, state->rows, state->cols);
}

/* Adds a verdict to the choice. */
status contest_record(contest *state, const char *name, double bits, double error, bool estimated,
                      const char *outcome);
void contest_set_outcome(contest *state, const contender *subject, const char *outcome);

/* Fills in the rest of a contender that has its tensor, and gives it a verdict. */
status contest_measure(contest *state, contender *subject);

/* Encodes the whole tensor, and keeps the result if it is within the budget and the best so far. */
status contest_challenge(contest *state, const format *wanted, bool *fits);

#endif
