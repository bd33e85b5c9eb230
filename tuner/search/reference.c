/* Builds and verifies the reference, and times a plan beside it. */
#include "tuner/search/reference.h"

#include "base/log.h"
#include "tuner/search/plans.h"

static status_t build_reference(tuner_t *run, const problem_t *subject, library_plan_t *out) {
    tuner_t built_in = *run;
    built_in.templates = embedded_templates;
    const candidate_t untuned = run->target->generator->untuned(subject);
    TRY(build_plan(&built_in, subject, &untuned, out));
    runner_t prepared;
    TRY(worker_prepare(&run->worker, subject, out, &prepared));
    return verify_synthetic_once(run, out, &prepared, VERIFY_QUICK); /* it does not ship */
}

static status_t duel(tuner_t *run, const problem_t *subject, size_t batch,
                     const library_plan_t *plan, double seconds_each, double *gain) {
    SCOPED(library_plan_free) library_plan_t reference = {0};
    TRY(build_reference(run, subject, &reference));
    const library_plan_t *const both[] = {plan, &reference};
    timing_t times[COUNT_OF(both)];
    TRY(worker_time_plans(
        &run->worker, both, COUNT_OF(both), batch,
        (timing_options_t){.seconds_per_kernel = seconds_each, .is_repeatable_ratio = true},
        times));
    *gain = times[1].seconds / times[0].seconds;
    return OK;
}

status_t measure_speedup(tuner_t *run, const problem_t *subject, size_t batch,
                         const library_plan_t *plan, double seconds_each, double *gain) {
    *gain = 0;
    const status_t outcome = duel(run, subject, batch, plan, seconds_each, gain);
    if (outcome != CHECK_FAILED)
        return outcome;
    log_warning("the reference kernel for M = %zu could not be timed: %s", batch,
                failure_message());
    worker_stop(&run->worker);
    return OK;
}
