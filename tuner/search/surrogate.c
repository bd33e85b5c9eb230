/* The process is conditioned on one time after another, which is a Cholesky factorization by
 * columns.
 */
#include "tuner/search/surrogate.h"

#include <math.h>

/* Standard deviations, in the logarithm of time, and the power of cost that time is thought to be.
 */
static const double parameter_spread = 0.035, family_spread = 0.05, combination_spread = 0.04;
static const double measurement_noise = 0.012, warm_start_noise = 0.025;
static const double cost_power = 0.6, cost_power_spread = 0.2;
/* How many deviations better than expected a candidate might be. */
static const double exploration_deviations = 2.5;
/* A candidate that is far behind has some fault of its own, so its slowdown is capped. */
static const double max_log_slowdown = 0.25;

struct posterior {
    double cost; /* the logarithm, over the cheapest */
    double mean, variance;
    bool is_tried;
};

static double similarity(unsigned a, unsigned b) {
    return a == b ? 1 : fmin(a, b) / fmax(a, b);
}

static double covariance(const surrogate_t *surrogate, size_t i, size_t j) {
    const candidate_t *a = &surrogate->space->candidates[i], *b = &surrogate->space->candidates[j];
    double sum = 0, product = 1;
    for (size_t axis = 0; axis < MAX_PARAMETERS; axis++) {
        const double axis_similarity = similarity(a->parameters[axis], b->parameters[axis]);
        sum += axis_similarity;
        product *= axis_similarity;
    }
    return 1 /* for an offset that all candidates share */ +
           pow(cost_power_spread, 2) * surrogate->posteriors[i].cost *
               surrogate->posteriors[j].cost +
           pow(parameter_spread, 2) * sum +
           pow(family_spread, 2) * (a->tile_family == b->tile_family) +
           pow(combination_spread, 2) * product;
}

status_t surrogate_create(const search_space_t *space, size_t max_observations, surrogate_t *out) {
    *out = (surrogate_t){.space = space, .max_observations = max_observations};
    TRY(ALLOCATE(out->posteriors, space->count));
    TRY(ALLOCATE(out->cholesky, space->count * max_observations));
    for (size_t i = 0; i < space->count; i++) {
        posterior_t *posterior = &out->posteriors[i];
        posterior->cost = log(space->candidates[i].cost / space->candidates[0].cost);
        posterior->mean = cost_power * posterior->cost;
        posterior->variance = covariance(out, i, i);
    }
    return OK;
}

void surrogate_free(surrogate_t *surrogate) {
    free(surrogate->posteriors);
    free(surrogate->cholesky);
    *surrogate = (surrogate_t){0};
}

static void condition(surrogate_t *surrogate, size_t index, double value, double noise) {
    const posterior_t before = surrogate->posteriors[index];
    const double deviation = sqrt(before.variance + noise * noise);
    const double *observed_row = surrogate->cholesky + index * surrogate->max_observations;
    for (size_t i = 0; i < surrogate->space->count; i++) {
        double *row = surrogate->cholesky + i * surrogate->max_observations,
               shared = covariance(surrogate, i, index);
        for (size_t observation = 0; observation < surrogate->observation_count; observation++)
            shared -= row[observation] * observed_row[observation];
        const double factor = row[surrogate->observation_count] = shared / deviation;
        surrogate->posteriors[i].mean += factor * (value - before.mean) / deviation;
        surrogate->posteriors[i].variance -= factor * factor;
    }
    surrogate->observation_count++;
}

void surrogate_observe(surrogate_t *surrogate, size_t index, double ratio, bool is_this_search) {
    condition(surrogate, index, fmin(log(ratio), max_log_slowdown),
              is_this_search ? measurement_noise : warm_start_noise);
    surrogate->posteriors[index].is_tried |= is_this_search;
}

const candidate_t *surrogate_propose(surrogate_t *surrogate) {
    size_t best = SIZE_MAX;
    double best_bound = INFINITY;
    for (size_t i = 0; i < surrogate->space->count; i++) {
        const posterior_t *posterior = &surrogate->posteriors[i];
        const double lower_bound =
            posterior->mean - exploration_deviations * sqrt(posterior->variance);
        if (!posterior->is_tried && lower_bound < best_bound) {
            best = i;
            best_bound = lower_bound;
        }
    }
    if (best == SIZE_MAX)
        return NULL;
    /* Observed at its mean, so that the next proposal explores elsewhere. */
    condition(surrogate, best, surrogate->posteriors[best].mean, measurement_noise);
    surrogate->posteriors[best].is_tried = true;
    return &surrogate->space->candidates[best];
}
