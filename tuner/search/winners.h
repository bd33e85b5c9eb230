/* Makes plans again from the names of kernels that won earlier searches. */
#ifndef TUNER_SEARCH_WINNERS_H
#define TUNER_SEARCH_WINNERS_H

#include "tuner/search/tuner.h"

/* Leaves `out` with no name if the problem has no such kernel. */
status_t find_candidate_by_name(const tuner_t *tuner, const problem_t *problem, size_t batch,
                                const char *name, candidate_t *out);

/* Builds a plan and runs the synthetic tests on it. The tuner's worker must have a test fixture. */
status_t build_and_verify_plan(tuner_t *tuner, const problem_t *problem, const candidate_t *winner,
                               library_plan_t *out);

/* The largest M that the plan for `batch` serves, if the next is for `next`, or there is none and
 * that is 0: the geometric mean of the two, within the generator's reach. */
size_t plan_max_m(const target_t *target, size_t batch, size_t next);

#endif
