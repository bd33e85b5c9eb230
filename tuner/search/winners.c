/* Finds, builds and verifies a named kernel. */
#include "tuner/search/winners.h"

#include <math.h>

#include "tuner/search/entrants.h"

status find_winner(const tuning *run, const problem *subject, size_t batch, const char *name,
                   candidate *out) {
    search state = {.untuned = run->target->generator->untuned(subject)};
    const status outcome = run->target->generator->space(subject, batch, &state.space);
    const candidate *found = find_candidate(&state, name);
    *out = found ? *found : (candidate){0};
    search_space_free(&state.space);
    return outcome;
}

status rebuild_winner(tuning *run, const problem *subject, const candidate *winner,
                      library_plan *out) {
    TRY(build_plan(run, subject, winner, out));
    if (run->device.is_absent)
        return OK;
    if (run->device.is_simulated)
        TRY(verify_miniature(run, &run->worker, subject, winner, out));
    runner prepared;
    TRY(worker_prepare(&run->worker, subject, out, &prepared));
    return pass_patterns(run, out, &prepared, IN_FULL);
}

/* Up to the geometric mean. On a CPU it stops by 1.5 times its own: a plan for few rows decodes the
 * weights again for each further few, so the next plan soon overtakes it, and past that point a
 * batch would take longer than a larger one. */
size_t largest_served(const target *subject, size_t batch, size_t next) {
    if (!next)
        return SIZE_MAX;
    const double mean = sqrt((double)batch * (double)next);
    return (size_t)(subject->platform->target == OPSCOPE_CPU ? fmin(1.5 * (double)batch, mean)
                                                             : mean);
}
