/* Finds, builds and verifies a named kernel. */
#include "tuner/search/winners.h"

#include <math.h>
#include <string.h>

#include "tuner/search/plans.h"

status_t find_candidate_by_name(const tuner_t *run, const problem_t *subject, size_t batch,
                                const char *name, candidate_t *out) {
    *out = (candidate_t){0};
    if (strcmp(name, UNTUNED_NAME) == 0) {
        *out = run->target->generator->untuned(subject);
        return OK;
    }
    SCOPED(search_space_free) search_space_t space = {0};
    TRY(run->target->generator->search_space(subject, batch, &space));
    const candidate_t *found = search_space_find(&space, name);
    if (found)
        *out = *found;
    return OK;
}

status_t build_and_verify_plan(tuner_t *run, const problem_t *subject, const candidate_t *winner,
                               library_plan_t *out) {
    TRY(build_plan(run, subject, winner, out));
    if (run->device.is_absent)
        return OK;
    if (run->device.is_simulated)
        TRY(verify_on_proxy_problem(run, &run->worker, subject, winner, out));
    runner_t prepared;
    TRY(worker_prepare(&run->worker, subject, out, &prepared));
    return verify_synthetic_once(run, out, &prepared, VERIFY_FULL);
}

size_t plan_max_m(const target_t *subject, size_t batch, size_t next) {
    if (!next)
        return SIZE_MAX;
    const double mean = sqrt((double)batch * (double)next),
                 reach = subject->generator->max_batch_ratio;
    return (size_t)(reach > 0 ? fmin(reach * (double)batch, mean) : mean);
}
