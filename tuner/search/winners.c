/* Finds, builds and verifies a named kernel. */
#include "tuner/search/winners.h"

#include <math.h>
#include <string.h>

#include "tuner/search/plans.h"

status_t find_candidate_by_name(const tuner_t *tuner, const problem_t *problem, size_t batch,
                                const char *name, candidate_t *out) {
    *out = (candidate_t){0};
    if (strcmp(name, UNTUNED_NAME) == 0) {
        *out = tuner->target->generator->untuned(problem);
        return OK;
    }
    SCOPED(search_space_free) search_space_t space = {0};
    TRY(tuner->target->generator->search_space(problem, batch, &space));
    const candidate_t *candidate = search_space_find(&space, name);
    if (candidate)
        *out = *candidate;
    return OK;
}

status_t build_and_verify_plan(tuner_t *tuner, const problem_t *problem, const candidate_t *winner,
                               library_plan_t *out) {
    TRY(build_plan(tuner, problem, winner, out));
    if (tuner->device.is_absent)
        return OK;
    if (tuner->device.is_simulated)
        TRY(verify_on_proxy_problem(tuner, &tuner->worker, problem, winner, out));
    runner_t prepared;
    TRY(worker_prepare(&tuner->worker, problem, out, &prepared));
    return verify_synthetic_once(tuner, out, &prepared, VERIFY_FULL);
}

size_t plan_max_m(const target_t *target, size_t batch, size_t next) {
    if (!next)
        return SIZE_MAX;
    const double mean = sqrt((double)batch * (double)next),
                 reach = target->generator->max_batch_ratio;
    return (size_t)(reach > 0 ? fmin(reach * (double)batch, mean) : mean);
}
