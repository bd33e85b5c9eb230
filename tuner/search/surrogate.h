/* The surrogate model: proposes the next candidate from the cost model and the times so far.
 *
 * A candidate's log time is a Gaussian process around its log cost, with an effect for each
 * parameter, one for the tile family, and one for how they all combine. So a time also informs the
 * candidates that share a parameter value with it, and a value that nothing has tried stays
 * uncertain, and so worth a trial, whatever its cost. */
#ifndef TUNER_SEARCH_SURROGATE_H
#define TUNER_SEARCH_SURROGATE_H

#include "gen/generator.h"

typedef struct posterior posterior_t;

typedef struct {
    const search_space_t *space;
    size_t observation_count, max_observations;
    posterior_t *posteriors; /* one for each candidate */
    double *cholesky;        /* the factor: `max_observations` for each candidate */
} surrogate_t;

/* Costs must be positive. `max_observations` limits the calls of the next two functions together.
 */
status_t surrogate_create(const search_space_t *space, size_t max_observations, surrogate_t *out);
void surrogate_free(surrogate_t *surrogate);

/* `ratio` is the time of candidate number `index` over the best in the same search. If that was
 * another search than this, the time counts for less, and the candidate is still untried. */
void surrogate_observe(surrogate_t *surrogate, size_t index, double ratio, bool is_this_search);

/* The untried candidate that could be fastest, which then counts as tried. NULL if none is left. */
const candidate_t *surrogate_propose(surrogate_t *surrogate);

#endif
