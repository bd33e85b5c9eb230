/* Runs candidates in another process, so that a crash or a hang costs only that candidate. The
 * expected outputs stay in this process, where a stray write cannot reach them. */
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

int worker_serve(const target_t *target, const backend_t *loader);

typedef struct {
    const target_t *target;
    device_t device;
    const test_fixture_t *fixture;

    helper_process_t child; /* none until it is needed, and after a failure */
    bool has_weights[WEIGHT_SETS];
    size_t inner; /* of the prepared plan's format */
} worker_t;

/* `fixture` must outlive its use. */
void worker_set_fixture(worker_t *worker, const test_fixture_t *fixture);

/* Loads a plan that was made for `problem`, and gives the way to call it. */
status_t worker_prepare(worker_t *worker, const problem_t *problem, const library_plan_t *plan,
                        runner_t *out);

/* Runs the synthetic tests of a small problem on a plan, and checks every output. */
status_t worker_verify_small_problem(worker_t *worker, const problem_t *problem,
                                     const library_plan_t *plan);

/* On a simulator, in place of timing. */
status_t worker_estimate(worker_t *worker, const library_plan_t *plan, size_t m, double *seconds);

status_t worker_time_plans(worker_t *worker, const library_plan_t *const *plans, size_t count,
                           size_t m, timing_options_t options, timing_t *results);

/* Also the thing to do after a wrong result, since the kernel may have damaged its process. */
void worker_stop(worker_t *worker);

#endif
