/* Turns a candidate into a compiled plan, and puts that through the checks on patterns. */
#ifndef TUNER_SEARCH_PLANS_H
#define TUNER_SEARCH_PLANS_H

#include "tuner/search/tuner.h"

/* Generates and compiles one candidate. */
status_t build_plan(const tuner_t *tuner, const problem_t *problem, const candidate_t *candidate,
                    library_plan_t *out);

/* Verifies a plan on the miniature of its problem, with the very objects that it has. */
status_t verify_on_proxy_problem(const tuner_t *tuner, worker_t *worker, const problem_t *problem,
                                 const candidate_t *candidate, const library_plan_t *plan);

typedef enum { VERIFY_QUICK = 1, VERIFY_FULL } verify_level_t;

/* Verifies a plan that the run's worker has prepared, unless the same bytes have passed as much. */
status_t verify_synthetic_once(tuner_t *tuner, const library_plan_t *plan, const runner_t *prepared,
                               verify_level_t level);

#endif
