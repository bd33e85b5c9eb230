/* Builds and verifies the reference, and times a plan beside it. */
#include "tuner/search/reference.h"

#include "base/log.h"
#include "tuner/search/plans.h"

static status build_reference(tuning *run, const problem *subject, library_plan *out) {
    tuning built_in = *run;
    built_in.templates = embedded_templates;
    const candidate untuned = run->target->generator->untuned(subject);
    TRY(build_plan(&built_in, subject, &untuned, out));
    runner prepared;
    TRY(worker_prepare(&run->worker, subject, out, &prepared));
    return pass_patterns(run, out, &prepared, BRIEFLY); /* it does not ship */
}

static status duel(tuning *run, const problem *subject, size_t batch, const library_plan *plan,
                   double seconds_each, double *gain) {
    SCOPED(library_plan_free) library_plan reference = {0};
    TRY(build_reference(run, subject, &reference));
    const library_plan *const both[] = {plan, &reference};
    timing times[COUNT_OF(both)];
    TRY(worker_race(&run->worker, both, COUNT_OF(both), batch,
                    (race_terms){.seconds_each = seconds_each, .is_duel = true}, times));
    *gain = times[1].seconds / times[0].seconds;
    return OK;
}

status measure_gain(tuning *run, const problem *subject, size_t batch, const library_plan *plan,
                    double seconds_each, double *gain) {
    *gain = 0;
    const status outcome = duel(run, subject, batch, plan, seconds_each, gain);
    if (outcome != CHECK_FAILED)
        return outcome;
    log_warning("the reference kernel for M = %zu could not be timed: %s", batch,
                failure_message());
    worker_stop(&run->worker);
    return OK;
}
