/* Builds and verifies the reference, and times a plan beside it. */
#include "tuner/search/reference.h"

#include "base/log.h"
#include "tuner/search/plans.h"

static status_t build_reference(tuner_t *tuner, const problem_t *problem, library_plan_t *out) {
    tuner_t built_in = *tuner;
    built_in.templates = embedded_templates;
    const candidate_t untuned = tuner->target->generator->untuned(problem);
    TRY(build_plan(&built_in, problem, &untuned, out));
    runner_t prepared;
    TRY(worker_prepare(&tuner->worker, problem, out, &prepared));
    return verify_synthetic_once(tuner, out, &prepared, VERIFY_QUICK); /* it does not ship */
}

static status_t time_against_reference(tuner_t *tuner, const problem_t *problem, size_t batch,
                                       const library_plan_t *plan, double seconds_per_kernel,
                                       double *speedup) {
    SCOPED(library_plan_free) library_plan_t reference = {0};
    TRY(build_reference(tuner, problem, &reference));
    const library_plan_t *const both[] = {plan, &reference};
    timing_t times[COUNT_OF(both)];
    TRY(worker_time_plans(
        &tuner->worker, both, COUNT_OF(both), batch,
        (timing_options_t){.seconds_per_kernel = seconds_per_kernel, .is_repeatable_ratio = true},
        times));
    *speedup = times[1].seconds / times[0].seconds;
    return OK;
}

status_t measure_speedup(tuner_t *tuner, const problem_t *problem, size_t batch,
                         const library_plan_t *plan, double seconds_per_kernel, double *speedup) {
    *speedup = 0;
    const status_t outcome =
        time_against_reference(tuner, problem, batch, plan, seconds_per_kernel, speedup);
    if (outcome != CHECK_FAILED)
        return outcome;
    log_warning("the reference kernel for M = %zu could not be timed: %s", batch,
                failure_message());
    worker_stop(&tuner->worker);
    return OK;
}
