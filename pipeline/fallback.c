/* Builds and verifies the fallbacks. */
#include "pipeline/fallback.h"

#include <string.h>

#include "tuner/search/plans.h"
#include "tuner/search/winners.h"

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

static problem_t on_base(problem_t problem) {
    problem.arch = problem.arch->base;
    return problem;
}

status_t uses_extensions(const tuner_t *tuner, const problem_t *problem,
                         const candidate_t *candidate, bool *out) {
    const problem_t base = on_base(*problem);
    SCOPED(generated_plan_free) generated_plan_t with = {0};
    SCOPED(generated_plan_free) generated_plan_t without = {0};
    TRY(tuner->target->generator->emit(problem, candidate, tuner->templates, &with));
    TRY(tuner->target->generator->emit(&base, candidate, tuner->templates, &without));
    *out = false;
    for (size_t i = 0; i < with.unit_count; i++)
        *out |= strcmp(with.source_digests[i].hex, without.source_digests[i].hex) != 0;
    return OK;
}

status_t base_candidate(const tuner_t *tuner, const problem_t *problem, size_t batch,
                        const candidate_t *winner, candidate_t *out) {
    bool differs;
    TRY(uses_extensions(tuner, problem, winner, &differs));
    const problem_t base = on_base(*problem);
    SCOPED(search_space_free) search_space_t space = {0};
    if (differs)
        TRY(tuner->target->generator->search_space(&base, batch, &space));
    *out = space.count ? space.candidates[0] : *winner;
    return OK;
}

static status_t add_and_verify_base(const kernel_request_t *request, const candidate_t *winner,
                                    plan_set_t *plans) {
    tuner_t *tuner = request->tuner;
    const problem_t problem = on_base(request->problem);
    short_name_t key = request->key;
    name_append(&key, " base");
    library_plan_t *plan;
    bool is_new, differs;
    TRY(plan_set_entry(plans, key, &plan, &is_new));
    TRY(uses_extensions(tuner, &request->problem, winner, &differs));
    if (is_new) {
        candidate_t candidate;
        TRY(base_candidate(tuner, &request->problem, request->batch, winner, &candidate));
        TRY(differs ? build_and_verify_plan(tuner, &problem, &candidate, plan)
                    : build_plan(tuner, &problem, &candidate, plan));
        plan->tuned_batch = request->batch;
        plan->largest_m = plan_max_m(tuner->target, request->batch, request->next_batch);
    }
    if (!differs || tuner->device.is_absent) /* the same objects have just been verified */
        return OK;
    runner_t runner;
    TRY(worker_prepare(&tuner->worker, &problem, plan, &runner));
    return verify_on_real_weights(tuner->worker.fixture, &runner,
                                  plan->generated.descriptor.row_multiple);
}

status_t add_base_plan(const tuning_context_t *tuning, const kernel_request_t *request,
                       const candidate_t *winner, plan_set_t *plans) {
    const architecture_t *base = request->problem.arch->base;
    for (size_t i = 0; i < tuning->tuner_count; i++)
        if (tuning->tuners[i].arch == base)
            return OK;
    return base ? with_context(base->name, add_and_verify_base(request, winner, plans)) : OK;
}
