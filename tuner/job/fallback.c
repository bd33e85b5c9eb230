/* Gives a CPU bundle portable kernels, so that it runs on every CPU of its family. */
#include <string.h>

#include "tuner/job/state.h"
#include "tuner/search/heat.h"

static bool holds(const kernel_library *library, const architecture *arch, const char *signature) {
    for (const library_plan *plan = library->plans; plan < library->plans + library->count; plan++)
        if (plan->arch == arch && strcmp(plan->signature.text, signature) == 0)
            return true;
    return false;
}

static status verify(job *state, const problem *subject, const examination *exam,
                     const library_plan *plan) {
    const tuning *run = &state->fallback;
    if (run->device.is_absent)
        return OK;
    /* A lone tuning's worker is still there, with these weights. */
    const bool can_borrow =
        state->tuning_count == 1 && strcmp(state->tunings->device.name, run->device.name) == 0;
    SCOPED(worker_stop) worker own = {.target = run->target, .device = run->device, .exam = exam};
    runner shipped;
    TRY(worker_prepare(can_borrow ? &state->tunings->worker : &own, subject, plan, &shipped));
    TRY(verify_on_patterns(exam, &shipped));
    return verify_on_real_weights(exam, &shipped, plan->draft.outline.row_multiple);
}

status add_fallback(job *state, problem subject, const examination *exam, kernel_library *library) {
    const tuning *run = &state->fallback;
    if (!run->arch || !subject.arch->cpu ||
        holds(library, run->arch, problem_signature(run, &subject).text))
        return OK;
    subject.arch = run->arch;
    const candidate point = run->target->generator->fallback(&subject);
    TRY(GROW(library->plans, library->count));
    TRY(GROW(state->results, library->count));
    library_plan *plan = &library->plans[library->count++];
    status outcome = build_plan(run, &subject, &point, plan);
    plan->largest_m = SIZE_MAX;
    if (outcome == OK)
        outcome = verify(state, &subject, exam, plan);
    return about("the portable fallback", outcome);
}
