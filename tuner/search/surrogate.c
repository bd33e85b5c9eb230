/* The process is conditioned on one time after another, which is a Cholesky factorization by
 * columns.
 */
#include "tuner/search/surrogate.h"

#include <math.h>

/* Standard deviations, in the logarithm of time, and the power of cost that time is thought to be.
 */
static const double parameter_spread = 0.035, family_spread = 0.05, combination_spread = 0.04;
static const double own_noise = 0.012, borrowed_noise = 0.025;
static const double cost_power = 0.6, cost_power_spread = 0.2;
/* How many deviations better than expected a candidate might be. */
static const double optimism = 2.5;
/* One that is far behind has some fault of its own, and says no more of others than that. */
static const double max_lag = 0.25;

struct posterior {
    double cost; /* the logarithm, over the cheapest */
    double mean, variance;
    bool is_tried;
};

static double similarity(unsigned a, unsigned b) {
    return a == b ? 1 : fmin(a, b) / fmax(a, b);
}

static double covariance(const surrogate_t *self, size_t i, size_t j) {
    const candidate_t *a = &self->space->candidates[i], *b = &self->space->candidates[j];
    double sum = 0, product = 1;
    for (size_t axis = 0; axis < MAX_PARAMETERS; axis++) {
        const double alike = similarity(a->parameters[axis], b->parameters[axis]);
        sum += alike;
        product *= alike;
    }
    return 1 /* for the level of them all */ +
           pow(cost_power_spread, 2) * self->posteriors[i].cost * self->posteriors[j].cost +
           pow(parameter_spread, 2) * sum +
           pow(family_spread, 2) * (a->tile_family == b->tile_family) +
           pow(combination_spread, 2) * product;
}

status_t surrogate_create(const search_space_t *space, size_t room, surrogate_t *out) {
    *out = (surrogate_t){.space = space, .max_observations = room};
    TRY(ALLOCATE(out->posteriors, space->count));
    TRY(ALLOCATE(out->cholesky, space->count * room));
    for (size_t i = 0; i < space->count; i++) {
        posterior_t *each = &out->posteriors[i];
        each->cost = log(space->candidates[i].cost / space->candidates[0].cost);
        each->mean = cost_power * each->cost;
        each->variance = covariance(out, i, i);
    }
    return OK;
}

void surrogate_free(surrogate_t *subject) {
    free(subject->posteriors);
    free(subject->cholesky);
    *subject = (surrogate_t){0};
}

static void condition(surrogate_t *self, size_t index, double value, double noise) {
    const posterior_t before = self->posteriors[index];
    const double deviation = sqrt(before.variance + noise * noise);
    const double *theirs = self->cholesky + index * self->max_observations;
    for (size_t i = 0; i < self->space->count; i++) {
        double *own = self->cholesky + i * self->max_observations,
               shared = covariance(self, i, index);
        for (size_t lesson = 0; lesson < self->observation_count; lesson++)
            shared -= own[lesson] * theirs[lesson];
        const double loading = own[self->observation_count] = shared / deviation;
        self->posteriors[i].mean += loading * (value - before.mean) / deviation;
        self->posteriors[i].variance -= loading * loading;
    }
    self->observation_count++;
}

void surrogate_observe(surrogate_t *subject, size_t index, double ratio, bool is_own) {
    condition(subject, index, fmin(log(ratio), max_lag), is_own ? own_noise : borrowed_noise);
    subject->posteriors[index].is_tried |= is_own;
}

const candidate_t *surrogate_propose(surrogate_t *subject) {
    size_t best = SIZE_MAX;
    double best_hope = INFINITY;
    for (size_t i = 0; i < subject->space->count; i++) {
        const posterior_t *each = &subject->posteriors[i];
        const double hope = each->mean - optimism * sqrt(each->variance);
        if (!each->is_tried && hope < best_hope) {
            best = i;
            best_hope = hope;
        }
    }
    if (best == SIZE_MAX)
        return NULL;
    /* As if it came out as expected, so that the next to be taken asks another question. */
    condition(subject, best, subject->posteriors[best].mean, own_noise);
    subject->posteriors[best].is_tried = true;
    return &subject->space->candidates[best];
}
