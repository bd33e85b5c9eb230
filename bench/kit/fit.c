/* Hooke and Jeeves's pattern search, on the weights' logarithms. It needs no derivatives, so it
 * holds however cuda_weighted_cost() combines the terms. */
#include "bench/kit/fit.h"

#include <math.h>

enum { MAX_MOVES = 2000 };
/* A weight of e costs as much as one trial that is predicted 3% wrong. */
static const double pull_towards_one = 1e-3;
static const double first_step = 0.5, last_step = 1e-4;

typedef struct {
    double logarithms[COST_TERM_COUNT];
    double loss;
} point_t;

double fit_error(const timed_trial_t *trials, size_t count, const double weights[COST_TERM_COUNT]) {
    double sum = 0;
    for (const timed_trial_t *trial = trials; trial < trials + count; trial++)
        sum += pow(log(cuda_weighted_cost(trial->terms, weights) / trial->seconds), 2);
    return sqrt(sum / (double)count);
}

static point_t evaluate(const timed_trial_t *trials, size_t count, point_t point) {
    double weights[COST_TERM_COUNT];
    point.loss = 0;
    for (size_t i = 0; i < COST_TERM_COUNT; i++) {
        weights[i] = exp(point.logarithms[i]);
        point.loss += pull_towards_one * pow(point.logarithms[i], 2);
    }
    point.loss += (double)count * pow(fit_error(trials, count, weights), 2);
    return point;
}

/* Takes a step each way along each axis, and keeps those that help. */
static point_t explore(const timed_trial_t *trials, size_t count, point_t best, double step) {
    for (size_t i = 0; i < 2 * (size_t)COST_TERM_COUNT; i++) {
        point_t moved = best;
        moved.logarithms[i / 2] += i % 2 ? -step : step;
        moved = evaluate(trials, count, moved);
        if (moved.loss < best.loss)
            best = moved;
    }
    return best;
}

void fit_weights(const timed_trial_t *trials, size_t count, double weights[COST_TERM_COUNT]) {
    point_t best = evaluate(trials, count, (point_t){0}), start = best;
    double step = first_step;
    for (size_t moves = 0; step > last_step && moves < MAX_MOVES; moves++) {
        const point_t found = explore(trials, count, start, step);
        if (found.loss >= best.loss) {
            step /= start.loss == best.loss ? 2 : 1;
            start = best;
            continue;
        }
        for (size_t i = 0; i < COST_TERM_COUNT; i++) /* as far again in the same direction */
            start.logarithms[i] = 2 * found.logarithms[i] - best.logarithms[i];
        start = evaluate(trials, count, start);
        best = found;
    }
    for (size_t i = 0; i < COST_TERM_COUNT; i++)
        weights[i] = exp(best.logarithms[i]);
}
