/* Compiles a candidate into a plan, and runs the synthetic tests on it. */
#ifndef TUNER_SEARCH_PLANS_H
#define TUNER_SEARCH_PLANS_H

#include "tuner/search/tuner.h"

/* Generates one candidate's sources. The second compiles them too. */
status_t emit_plan(const tuner_t *tuner, const problem_t *problem, const candidate_t *candidate,
                   library_plan_t *out);
status_t build_plan(const tuner_t *tuner, const problem_t *problem, const candidate_t *candidate,
                    library_plan_t *out);

/* Verifies a plan's compiled objects on a small proxy of its problem. */
status_t verify_on_proxy_problem(const tuner_t *tuner, worker_t *worker, const problem_t *problem,
                                 const candidate_t *candidate, const library_plan_t *plan);

typedef enum { VERIFY_QUICK = 1, VERIFY_FULL } verify_level_t;

/* Verifies a plan that the tuner's worker has loaded. A binary that has already passed as thorough
 * a test is not run again. */
status_t verify_synthetic_once(tuner_t *tuner, const library_plan_t *plan, const runner_t *prepared,
                               verify_level_t level);

#endif
