/* Runs candidates in another process, so that a crash or a hang costs that candidate alone. The
 * oracle's answers stay in this one, out of a stray write's reach. */
#ifndef TUNER_WORKER_WORKER_H
#define TUNER_WORKER_WORKER_H

#include "base/process.h"
#include "device/target.h"
#include "jit/backend.h"
#include "tuner/timing/timing.h"
#include "tuner/verify/verify.h"

/* The worker is this program, run with this flag and a target's name. Its main() must then call
 * worker_serve() and nothing else. */
#define WORKER_FLAG "--internal-worker"

int worker_serve(const target *subject, const backend *loader);

typedef struct {
    const target *target;
    device device;
    const examination *exam;

    companion child; /* none until it is needed, and after a failure */
    bool has_weights[WEIGHT_SETS];
    size_t inner; /* of the prepared plan's format */
} worker;

/* `exam` must outlive its use. */
void worker_examine(worker *self, const examination *exam);

/* Loads a plan that was made for `subject`, and gives the way to call it. */
status worker_prepare(worker *self, const problem *subject, const library_plan *plan, runner *out);

/* Verifies a plan on patterns, leaving no output out, for a small problem of its own. */
status verify_whole(worker *self, const problem *subject, const library_plan *plan);

/* On a simulator, in place of a race. */
status worker_estimate(worker *self, const library_plan *plan, size_t m, double *seconds);

status worker_race(worker *self, const library_plan *const *plans, size_t count, size_t m,
                   race_terms terms, timing *results);

/* Also the thing to do after a wrong result, since the kernel may have damaged its process. */
void worker_stop(worker *self);

#endif
