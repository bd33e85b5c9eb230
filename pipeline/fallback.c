/* Gives a CPU bundle portable kernels, so that it runs on every CPU of its family. */
#include <string.h>

#include "pipeline/state.h"
#include "tuner/search/round.h"

static status_t verify(job_t *state, const problem_t *subject, const test_fixture_t *exam,
                       const library_plan_t *plan, bool on_patterns) {
    const tuner_t *run = &state->shop.fallback;
    if (run->device.is_absent)
        return OK;
    /* A lone tuning's worker is still there, with these weights. */
    const bool can_borrow = state->shop.tuning_count == 1 &&
                            strcmp(state->shop.tunings->device.name, run->device.name) == 0;
    SCOPED(worker_stop) worker_t own = {
        .target = run->target, .device = run->device, .fixture = exam};
    runner_t shipped;
    TRY(worker_prepare(can_borrow ? &state->shop.tunings->worker : &own, subject, plan, &shipped));
    if (on_patterns)
        TRY(verify_synthetic_full(exam, &shipped));
    return verify_on_real_weights(exam, &shipped, plan->generated.descriptor.row_multiple);
}

static status_t add_and_verify(job_t *state, const problem_t *subject, const test_fixture_t *exam) {
    const tuner_t *run = &state->shop.fallback;
    listed_plan_t own;
    bool is_new;
    TRY(plan_list_claim(&state->plans, problem_signature(run, subject), &own, &is_new));
    if (is_new) {
        const candidate_t point = run->target->generator->fallback(subject);
        TRY(build_plan(run, subject, &point, own.plan));
        own.plan->largest_m = SIZE_MAX;
    }
    return verify(state, subject, exam, own.plan, is_new);
}

status_t add_fallback(job_t *state, problem_t subject, const test_fixture_t *exam) {
    if (!state->shop.fallback.arch || !subject.arch->cpu)
        return OK;
    subject.arch = state->shop.fallback.arch;
    return with_context("the portable fallback", add_and_verify(state, &subject, exam));
}
