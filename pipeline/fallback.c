/* Builds and verifies the portable fallback. */
#include "pipeline/fallback.h"

#include <string.h>

#include "tuner/search/plans.h"

static status_t verify_fallback(tuning_context_t *tuning, const problem_t *problem,
                                const test_fixture_t *fixture, const library_plan_t *plan,
                                bool is_new) {
    const tuner_t *tuner = &tuning->fallback;
    if (tuner->device.is_absent)
        return OK;
    /* A run with one tuner has left its worker running, with these weights. */
    const bool can_reuse_worker =
        tuning->tuner_count == 1 && strcmp(tuning->tuners->device.name, tuner->device.name) == 0;
    SCOPED(worker_stop) worker_t new_worker = {
        .target = tuner->target, .device = tuner->device, .fixture = fixture};
    runner_t runner;
    TRY(worker_prepare(can_reuse_worker ? &tuning->tuners->worker : &new_worker, problem, plan,
                       &runner));
    if (is_new)
        TRY(verify_synthetic_full(fixture, &runner));
    return verify_on_real_weights(fixture, &runner, plan->generated.descriptor.row_multiple);
}

static status_t add_and_verify(tuning_context_t *tuning, const test_fixture_t *fixture,
                               plan_set_t *plans) {
    const tuner_t *tuner = &tuning->fallback;
    problem_t problem = fixture->problem;
    problem.arch = tuner->arch;
    library_plan_t *plan;
    bool is_new;
    TRY(plan_set_entry(plans, problem_signature(tuner, &problem), &plan, &is_new));
    if (is_new) {
        const candidate_t candidate = tuner->target->generator->fallback(&problem);
        TRY(build_plan(tuner, &problem, &candidate, plan));
        plan->largest_m = SIZE_MAX;
    }
    return verify_fallback(tuning, &problem, fixture, plan, is_new);
}

status_t add_fallback(tuning_context_t *tuning, const test_fixture_t *fixture, plan_set_t *plans) {
    if (!tuning->fallback.arch || fixture->packer != tuning->fallback.target->packer)
        return OK;
    return with_context("the portable fallback", add_and_verify(tuning, fixture, plans));
}
