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

struct belief {
    double cost; /* the logarithm, over the cheapest */
    double mean, variance;
    bool is_tried;
};

static double similarity(unsigned a, unsigned b) {
    return a == b ? 1 : fmin(a, b) / fmax(a, b);
}

static double covariance(const forecast_t *self, size_t i, size_t j) {
    const candidate_t *a = &self->space->candidates[i], *b = &self->space->candidates[j];
    double sum = 0, product = 1;
    for (size_t axis = 0; axis < MAX_PARAMETERS; axis++) {
        const double alike = similarity(a->parameters[axis], b->parameters[axis]);
        sum += alike;
        product *= alike;
    }
    return 1 /* for the level of them all */ +
           pow(cost_power_spread, 2) * self->beliefs[i].cost * self->beliefs[j].cost +
           pow(parameter_spread, 2) * sum +
           pow(family_spread, 2) * (a->tile_family == b->tile_family) +
           pow(combination_spread, 2) * product;
}

status_t forecast_create(const search_space_t *space, size_t room, forecast_t *out) {
    *out = (forecast_t){.space = space, .room = room};
    TRY(ALLOCATE(out->beliefs, space->count));
    TRY(ALLOCATE(out->loadings, space->count * room));
    for (size_t i = 0; i < space->count; i++) {
        belief_t *each = &out->beliefs[i];
        each->cost = log(space->candidates[i].cost / space->candidates[0].cost);
        each->mean = cost_power * each->cost;
        each->variance = covariance(out, i, i);
    }
    return OK;
}

void forecast_free(forecast_t *subject) {
    free(subject->beliefs);
    free(subject->loadings);
    *subject = (forecast_t){0};
}

static void condition(forecast_t *self, size_t index, double value, double noise) {
    const belief_t before = self->beliefs[index];
    const double deviation = sqrt(before.variance + noise * noise);
    const double *theirs = self->loadings + index * self->room;
    for (size_t i = 0; i < self->space->count; i++) {
        double *own = self->loadings + i * self->room, shared = covariance(self, i, index);
        for (size_t lesson = 0; lesson < self->lessons; lesson++)
            shared -= own[lesson] * theirs[lesson];
        const double loading = own[self->lessons] = shared / deviation;
        self->beliefs[i].mean += loading * (value - before.mean) / deviation;
        self->beliefs[i].variance -= loading * loading;
    }
    self->lessons++;
}

void forecast_learn(forecast_t *subject, size_t index, double ratio, bool is_own) {
    condition(subject, index, fmin(log(ratio), max_lag), is_own ? own_noise : borrowed_noise);
    subject->beliefs[index].is_tried |= is_own;
}

const candidate_t *forecast_take(forecast_t *subject) {
    size_t best = SIZE_MAX;
    double best_hope = INFINITY;
    for (size_t i = 0; i < subject->space->count; i++) {
        const belief_t *each = &subject->beliefs[i];
        const double hope = each->mean - optimism * sqrt(each->variance);
        if (!each->is_tried && hope < best_hope) {
            best = i;
            best_hope = hope;
        }
    }
    if (best == SIZE_MAX)
        return NULL;
    /* As if it came out as expected, so that the next to be taken asks another question. */
    condition(subject, best, subject->beliefs[best].mean, own_noise);
    subject->beliefs[best].is_tried = true;
    return &subject->space->candidates[best];
}
