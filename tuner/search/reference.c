/* Builds and verifies the reference, and times a plan beside it. */
#include "tuner/search/reference.h"

#include "base/log.h"
#include "tuner/search/plans.h"

static status_t build_reference(tuning_t *run, const problem_t *subject, library_plan_t *out) {
    tuning_t built_in = *run;
    built_in.templates = embedded_templates;
    const candidate_t untuned = run->target->generator->untuned(subject);
    TRY(build_plan(&built_in, subject, &untuned, out));
    runner_t prepared;
    TRY(worker_prepare(&run->worker, subject, out, &prepared));
    return pass_patterns(run, out, &prepared, BRIEFLY); /* it does not ship */
}

static status_t duel(tuning_t *run, const problem_t *subject, size_t batch,
                     const library_plan_t *plan, double seconds_each, double *gain) {
    SCOPED(library_plan_free) library_plan_t reference = {0};
    TRY(build_reference(run, subject, &reference));
    const library_plan_t *const both[] = {plan, &reference};
    timing_t times[COUNT_OF(both)];
    TRY(worker_race(&run->worker, both, COUNT_OF(both), batch,
                    (race_terms_t){.seconds_each = seconds_each, .is_duel = true}, times));
    *gain = times[1].seconds / times[0].seconds;
    return OK;
}

status_t measure_gain(tuning_t *run, const problem_t *subject, size_t batch,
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
