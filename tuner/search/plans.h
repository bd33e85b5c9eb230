/* Turns a candidate into a compiled plan, and puts that through the checks on patterns. */
#ifndef TUNER_SEARCH_PLANS_H
#define TUNER_SEARCH_PLANS_H

#include "tuner/search/tuner.h"

/* Generates and compiles one candidate. */
status_t build_plan(const tuning_t *run, const problem_t *subject, const candidate_t *point,
                    library_plan_t *out);

/* Verifies a plan on the miniature of its problem, with the very objects that it has. */
status_t verify_miniature(const tuning_t *run, worker_t *helper, const problem_t *subject,
                          const candidate_t *point, const library_plan_t *plan);

typedef enum { BRIEFLY = 1, IN_FULL } thoroughness_t;

/* Verifies a plan that the run's worker has prepared, unless the same bytes have passed as much. */
status_t pass_patterns(tuning_t *run, const library_plan_t *plan, const runner_t *prepared,
                       thoroughness_t how);

#endif
