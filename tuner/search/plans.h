/* Turns a candidate into a compiled plan, and puts that through the checks on patterns. */
#ifndef TUNER_SEARCH_PLANS_H
#define TUNER_SEARCH_PLANS_H

#include "tuner/search/tuning.h"

/* Generates and compiles one candidate. */
status build_plan(const tuning *run, const problem *subject, const candidate *point,
                  library_plan *out);

/* Verifies a plan on the miniature of its problem, with the very objects that it has. */
status verify_miniature(const tuning *run, worker *helper, const problem *subject,
                        const candidate *point, const library_plan *plan);

typedef enum { BRIEFLY = 1, IN_FULL } thoroughness;

/* Verifies a plan that the run's worker has prepared, unless the same bytes have passed as much. */
status pass_patterns(tuning *run, const library_plan *plan, const runner *prepared,
                     thoroughness how);

#endif
