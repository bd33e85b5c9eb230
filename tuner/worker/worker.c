/* The tuner's side of the worker: starts it, and waits for its replies with a timeout. */
#include "tuner/worker/worker.h"

#include <errno.h>
#include <math.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/thread_clock.h"
#include "tuner/worker/protocol.h"

static const double setup_timeout = 300;

static int stop(worker_t *worker) {
    const int wait_status = helper_process_stop(&worker->child);
    worker_set_fixture(worker, worker->fixture);
    return wait_status;
}

void worker_stop(worker_t *worker) {
    if (worker->child.pid)
        stop(worker);
}

void worker_set_fixture(worker_t *worker, const test_fixture_t *fixture) {
    worker->fixture = fixture;
    memset(worker->has_weights, 0, sizeof worker->has_weights);
}

static status_t start(worker_t *worker) {
    signal(SIGPIPE, SIG_IGN); /* a dead worker is an error to report */
    const char *const arguments[] = {"/proc/self/exe", WORKER_FLAG, worker->target->name, NULL};
    return helper_process_start(arguments, SOCK_STREAM, TO_CHANNEL, &worker->child);
}

static status_t worker_died(worker_t *worker) {
    const int wait_status = stop(worker);
    /* A rejection would be remembered. SIGKILL is how the system ends what uses most memory. */
    if (WIFEXITED(wait_status) && WEXITSTATUS(wait_status) == SYSTEM_ERROR)
        return FAIL(SYSTEM_ERROR, "the worker process ran out of memory or another resource");
    if (process_was_interrupted(wait_status) ||
        (WIFSIGNALED(wait_status) && WTERMSIG(wait_status) == SIGKILL))
        return FAIL(SYSTEM_ERROR, "the worker process was ended by a signal (%s)",
                    strsignal(WTERMSIG(wait_status)));
    if (WIFSIGNALED(wait_status))
        return FAIL(CHECK_FAILED, "it crashed (%s)", strsignal(WTERMSIG(wait_status)));
    return FAIL(CHECK_FAILED, "it ended its process with status %d", WEXITSTATUS(wait_status));
}

static status_t send_bytes(worker_t *worker, const void *bytes, size_t size) {
    return write_fully(worker->child.channel, bytes, size) ? OK : worker_died(worker);
}

static status_t send_request(worker_t *worker, request_t request) {
    request.n = worker->fixture->n;
    request.k = worker->fixture->k;
    return send_bytes(worker, &request, sizeof request);
}

/* Time spent suspended (Ctrl-Z) is not held against a kernel, so waits are short. Nor is time that
 * the worker spent waiting for a core, since a rejection is remembered. */
static bool replies_within(const worker_t *worker, double timeout) {
    enum { WAIT_MILLISECONDS = 250 };
    struct pollfd channel = {.fd = worker->child.channel, .events = POLLIN};
    double waited_before = 0;
    for (size_t waits = 0; poll(&channel, 1, WAIT_MILLISECONDS) <= 0; waits++) {
        const double waited = thread_runqueue_seconds(worker->child.pid);
        if (waits == 0)
            waited_before = waited;
        if ((double)(waits * WAIT_MILLISECONDS) / 1000 - fmax(waited - waited_before, 0) > timeout)
            return false;
    }
    return true;
}

static status_t await_reply(worker_t *worker, double timeout, void *answer, size_t size) {
    if (!replies_within(worker, timeout)) {
        stop(worker);
        return FAIL(CHECK_FAILED, "it did not finish within %.0f s", timeout);
    }
    reply_t reply;
    if (!read_fully(worker->child.channel, &reply, sizeof reply))
        return worker_died(worker);
    if (reply.outcome != OK) {
        stop(worker);
        return FAIL(reply.outcome, "%.*s", MESSAGE_SIZE - 1, reply.message);
    }
    return read_fully(worker->child.channel, answer, size) ? OK : worker_died(worker);
}

/* Awaits the reply to a request whose sending came to `outcome`. No kernel has run in such a
 * request, so none is to blame if it fails. */
static status_t finish_setting_up(worker_t *worker, status_t outcome) {
    if (outcome == OK)
        outcome = await_reply(worker, setup_timeout, NULL, 0);
    return with_context("the worker process could not start",
                        outcome == CHECK_FAILED ? SYSTEM_ERROR : outcome);
}

static status_t send_device(worker_t *worker) {
    TRY(send_request(worker, (request_t){.kind = OPEN_DEVICE}));
    return send_bytes(worker, &worker->device, sizeof worker->device);
}

static status_t send_weights(worker_t *worker, weight_set_t set) {
    TRY(send_request(worker, (request_t){.kind = SET_WEIGHTS,
                                         .weights = set,
                                         .count = worker->fixture->packed[set].size}));
    return send_descriptor(worker->child.channel, worker->fixture->descriptors[set])
               ? OK
               : worker_died(worker);
}

static status_t share_weights(worker_t *worker, weight_set_t set) {
    if (worker->has_weights[set])
        return OK;
    if (set == SYNTHETIC_WEIGHTS)
        TRY(test_fixture_ensure_synthetic(worker->fixture));
    TRY(finish_setting_up(worker, send_weights(worker, set)));
    worker->has_weights[set] = true;
    return OK;
}

static status_t load_plans(worker_t *worker, const library_plan_t *const *plans, size_t count) {
    if (!worker->child.pid) {
        TRY(start(worker));
        TRY(finish_setting_up(worker, send_device(worker)));
    }
    TRY(send_request(worker, (request_t){.kind = LOAD_PLANS, .count = count}));
    for (size_t i = 0; i < count; i++) {
        const size_t arch = (size_t)(plans[i]->arch - worker->target->generator->architectures);
        TRY(send_bytes(worker, &arch, sizeof arch));
        TRY(send_bytes(worker, &plans[i]->generated.descriptor, sizeof(plan_descriptor_t)));
        for (const buffer_t *object = plans[i]->objects; object < plans[i]->objects + MAX_UNITS;
             object++) {
            TRY(send_bytes(worker, &object->size, sizeof object->size));
            TRY(send_bytes(worker, object->data, object->size));
        }
    }
    return await_reply(worker, setup_timeout, NULL, 0);
}

/* The longest that m tokens by some output channels may take, at a rate far below any real
 * kernel's. */
static double call_seconds(const worker_t *worker, size_t m, size_t n) {
    return (double)m * (double)n * (double)worker->fixture->k / worker->device.slowest_rate;
}

/* A low-rank format's first factor runs whole, however few output channels are computed. */
static size_t channels_computed(const worker_t *worker, const tile_subset_t *subset) {
    return worker->inner +
           (subset->tile_n ? subset->tile_n * subset->selected : worker->fixture->n);
}

static status_t receive_outputs(worker_t *worker, const test_call_t *call, float *y) {
    const size_t n = worker->fixture->n;
    for (size_t token = 0; token < call->m; token++) {
        float *outputs = test_call_y_row(call, y, token, n);
        if (!read_fully(worker->child.channel, outputs, n * sizeof *outputs))
            return worker_died(worker);
        const status_t outcome =
            call->on_y_row ? call->on_y_row(call->user_data, token, outputs) : OK;
        if (outcome != OK) {
            stop(worker); /* the rest of Y is still in the channel */
            return outcome;
        }
    }
    return OK;
}

static status_t run_plan(void *context, weight_set_t weights, const test_call_t *call, float *y) {
    worker_t *worker = context;
    TRY(share_weights(worker, weights));
    TRY(send_request(worker, (request_t){.kind = RUN_PLAN,
                                         .weights = weights,
                                         .m = call->m,
                                         .flags = call->flags,
                                         .subset = call->subset}));
    TRY(send_bytes(worker, call->x, call->m * worker->fixture->k * sizeof(float)));
    const double work_seconds =
        call_seconds(worker, call->m, channels_computed(worker, &call->subset));
    TRY(await_reply(worker, worker->device.timeout_seconds + work_seconds, NULL, 0));
    return receive_outputs(worker, call, y);
}

status_t worker_prepare(worker_t *worker, const problem_t *problem, const library_plan_t *plan,
                        runner_t *out) {
    const plan_descriptor_t *descriptor = &plan->generated.descriptor;
    const opscope_step *steps[MAX_STEPS];
    for (size_t i = 0; i < descriptor->step_count; i++)
        steps[i] = &descriptor->steps[i];
    *out = (runner_t){.run = run_plan,
                      .context = worker,
                      .sum_bits = numerics_of(worker->target->generator, problem).accumulator_bits};
    out->has_inexact_sums =
        plan_has_inexact_sums(worker->target->generator, steps, descriptor->step_count,
                              plan->arch->features & ~descriptor->unused_features);
    runner_describe(out, &worker->device, steps, descriptor->step_count, descriptor->row_multiple);
    worker->inner = problem->format.inner_dim;
    return load_plans(worker, &plan, 1);
}

status_t worker_verify_small_problem(worker_t *worker, const problem_t *problem,
                                     const library_plan_t *plan) {
    SCOPED(test_fixture_free) test_fixture_t small_fixture = {0};
    TRY(test_fixture_create_synthetic(problem, worker->target->packer, &small_fixture));
    const test_fixture_t *previous_fixture = worker->fixture;
    worker_set_fixture(worker, &small_fixture);
    runner_t runner;
    status_t outcome = worker_prepare(worker, problem, plan, &runner);
    runner.subset_tile_n = 0;
    if (outcome == OK)
        outcome = verify_synthetic_full(&small_fixture, &runner);
    worker_set_fixture(worker, previous_fixture);
    return outcome;
}

/* On the synthetic weights, so that the estimate holds for any of this format and shape. */
status_t worker_estimate(worker_t *worker, const library_plan_t *plan, size_t m, double *seconds) {
    TRY(load_plans(worker, &plan, 1));
    TRY(share_weights(worker, SYNTHETIC_WEIGHTS));
    TRY(send_request(worker,
                     (request_t){.kind = ESTIMATE_PLAN, .weights = SYNTHETIC_WEIGHTS, .m = m}));
    enum { TILE_SIDE = 256 }; /* only a few blocks run, and none is larger than this */
    return await_reply(worker,
                       worker->device.timeout_seconds +
                           call_seconds(worker, min_size(m, TILE_SIDE), TILE_SIDE),
                       seconds, sizeof *seconds);
}

status_t worker_time_plans(worker_t *worker, const library_plan_t *const *plans, size_t count,
                           size_t m, timing_options_t options, timing_t *results) {
    TRY(load_plans(worker, plans, count));
    TRY(share_weights(worker, REAL_WEIGHTS));
    TRY(send_request(
        worker,
        (request_t){.kind = TIME_PLANS, .weights = REAL_WEIGHTS, .m = m, .timing = options}));
    const double seconds_per_plan =
        options.seconds_per_kernel + call_seconds(worker, m, worker->fixture->n);
    return await_reply(worker,
                       10 * worker->device.timeout_seconds + 4 * (double)count * seconds_per_plan,
                       results, count * sizeof *results);
}
