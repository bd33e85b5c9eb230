/* Plans for lesser CPUs than a bundle was tuned for: those of an extended architecture's base, and
 * portable ones, so that it runs on every CPU of its family. */
#ifndef PIPELINE_FALLBACK_H
#define PIPELINE_FALLBACK_H

#include "pipeline/plans.h"
#include "pipeline/requests.h"

/* Follows a tensor's tuned plans. Adds one untuned plan that serves every M, unless an earlier
 * tensor did, and verifies it on this tensor. Does nothing for a GPU, or if "portable" was tuned.
 */
status_t add_fallback(tuning_context_t *tuning, const test_fixture_t *fixture, plan_set_t *plans);

/* Whether the candidate has other sources on the problem's architecture than on its base. */
status_t uses_extensions(const tuner_t *tuner, const problem_t *problem,
                         const candidate_t *candidate, bool *out);

/* The candidate that stands in for `winner` on the base of the problem's architecture. That is the
 * same one if it uses none of the extensions, and otherwise the cost model's choice. */
status_t base_candidate(const tuner_t *tuner, const problem_t *problem, size_t batch,
                        const candidate_t *winner, candidate_t *out);

/* Follows the last of a tuner's plans for a tensor, once for each of them. Adds the base's plan for
 * the same range of M, unless an earlier tensor did, and verifies it on this tensor. Does nothing
 * if the architecture has no base, or that is tuned too. */
status_t add_base_plan(const tuning_context_t *tuning, const kernel_request_t *request,
                       const candidate_t *winner, plan_set_t *plans);

#endif
