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

static int stop(worker_t *self) {
    const int wait_status = helper_process_stop(&self->child);
    worker_set_fixture(self, self->fixture);
    return wait_status;
}

void worker_stop(worker_t *self) {
    if (self->child.pid)
        stop(self);
}

void worker_set_fixture(worker_t *self, const test_fixture_t *exam) {
    self->fixture = exam;
    memset(self->has_weights, 0, sizeof self->has_weights);
}

static status_t start(worker_t *self) {
    signal(SIGPIPE, SIG_IGN); /* a dead worker is an error to report */
    const char *const arguments[] = {"/proc/self/exe", WORKER_FLAG, self->target->name, NULL};
    return helper_process_start(arguments, SOCK_STREAM, TO_CHANNEL, &self->child);
}

static status_t lost(worker_t *self) {
    const int wait_status = stop(self);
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

static status_t send_bytes(worker_t *self, const void *bytes, size_t size) {
    return write_fully(self->child.channel, bytes, size) ? OK : lost(self);
}

static status_t send_request(worker_t *self, request_t message) {
    message.n = self->fixture->n;
    message.k = self->fixture->k;
    return send_bytes(self, &message, sizeof message);
}

/* Time spent suspended (Ctrl-Z) is not held against a kernel, so waits are short. Nor is time that
 * the worker spent waiting for a core, since a rejection is remembered. */
static bool replies_within(const worker_t *self, double timeout) {
    enum { WAIT_MILLISECONDS = 250 };
    struct pollfd channel = {.fd = self->child.channel, .events = POLLIN};
    double waited_before = 0;
    for (size_t waits = 0; poll(&channel, 1, WAIT_MILLISECONDS) <= 0; waits++) {
        const double waited = thread_runqueue_seconds(self->child.pid);
        if (waits == 0)
            waited_before = waited;
        if ((double)(waits * WAIT_MILLISECONDS) / 1000 - fmax(waited - waited_before, 0) > timeout)
            return false;
    }
    return true;
}

static status_t await_reply(worker_t *self, double timeout, void *answer, size_t size) {
    if (!replies_within(self, timeout)) {
        stop(self);
        return FAIL(CHECK_FAILED, "it did not finish within %.0f s", timeout);
    }
    reply_t response;
    if (!read_fully(self->child.channel, &response, sizeof response))
        return lost(self);
    if (response.outcome != OK) {
        stop(self);
        return FAIL(response.outcome, "%.*s", MESSAGE_SIZE - 1, response.message);
    }
    return read_fully(self->child.channel, answer, size) ? OK : lost(self);
}

/* Awaits the reply to a request whose sending came to `outcome`. No kernel has run in such a
 * request, so none is to blame if it fails. */
static status_t finish_setting_up(worker_t *self, status_t outcome) {
    if (outcome == OK)
        outcome = await_reply(self, setup_timeout, NULL, 0);
    return with_context("the worker process could not start",
                        outcome == CHECK_FAILED ? SYSTEM_ERROR : outcome);
}

static status_t send_device(worker_t *self) {
    TRY(send_request(self, (request_t){.kind = OPEN_DEVICE}));
    return send_bytes(self, &self->device, sizeof self->device);
}

static status_t send_weights(worker_t *self, weight_set_t set) {
    TRY(send_request(self, (request_t){.kind = SET_WEIGHTS,
                                       .weights = set,
                                       .count = self->fixture->packed[set].size}));
    return send_descriptor(self->child.channel, self->fixture->descriptors[set]) ? OK : lost(self);
}

static status_t share_weights(worker_t *self, weight_set_t set) {
    if (self->has_weights[set])
        return OK;
    if (set == SYNTHETIC_WEIGHTS)
        TRY(test_fixture_ensure_synthetic(self->fixture));
    TRY(finish_setting_up(self, send_weights(self, set)));
    self->has_weights[set] = true;
    return OK;
}

static status_t load_plans(worker_t *self, const library_plan_t *const *plans, size_t count) {
    if (!self->child.pid) {
        TRY(start(self));
        TRY(finish_setting_up(self, send_device(self)));
    }
    TRY(send_request(self, (request_t){.kind = LOAD_PLANS, .count = count}));
    for (size_t i = 0; i < count; i++) {
        const size_t arch = (size_t)(plans[i]->arch - self->target->generator->architectures);
        TRY(send_bytes(self, &arch, sizeof arch));
        TRY(send_bytes(self, &plans[i]->generated.descriptor, sizeof(plan_descriptor_t)));
        for (const buffer_t *object = plans[i]->objects; object < plans[i]->objects + MAX_UNITS;
             object++) {
            TRY(send_bytes(self, &object->size, sizeof object->size));
            TRY(send_bytes(self, object->data, object->size));
        }
    }
    return await_reply(self, setup_timeout, NULL, 0);
}

/* How long m rows by some columns may take, at a rate far below any real kernel's. */
static double call_seconds(const worker_t *self, size_t m, size_t columns) {
    return (double)m * (double)columns * (double)self->fixture->k / self->device.slowest_rate;
}

/* A low-rank format's first factor runs whole however few columns are sampled. */
static size_t columns_run(const worker_t *self, const tile_subset_t *sample) {
    return self->inner + (sample->tile_n ? sample->tile_n * sample->selected : self->fixture->n);
}

static status_t receive_outputs(worker_t *self, const test_call_t *each, float *y) {
    const size_t width = self->fixture->n;
    for (size_t row = 0; row < each->m; row++) {
        float *outputs = test_call_y_row(each, y, row, width);
        if (!read_fully(self->child.channel, outputs, width * sizeof *outputs))
            return lost(self);
        const status_t outcome =
            each->on_y_row ? each->on_y_row(each->user_data, row, outputs) : OK;
        if (outcome != OK) {
            stop(self); /* it has more to say */
            return outcome;
        }
    }
    return OK;
}

static status_t run_first(void *context, weight_set_t weights, const test_call_t *each, float *y) {
    worker_t *self = context;
    TRY(share_weights(self, weights));
    TRY(send_request(self, (request_t){.kind = RUN_PLAN,
                                       .weights = weights,
                                       .m = each->m,
                                       .flags = each->flags,
                                       .subset = each->subset}));
    TRY(send_bytes(self, each->x, each->m * self->fixture->k * sizeof(float)));
    const double work = call_seconds(self, each->m, columns_run(self, &each->subset));
    TRY(await_reply(self, self->device.timeout_seconds + work, NULL, 0));
    return receive_outputs(self, each, y);
}

status_t worker_prepare(worker_t *self, const problem_t *subject, const library_plan_t *plan,
                        runner_t *out) {
    const plan_descriptor_t *outline = &plan->generated.descriptor;
    const opscope_step *listed[MAX_STEPS];
    for (size_t i = 0; i < outline->step_count; i++)
        listed[i] = &outline->steps[i];
    *out = (runner_t){.run = run_first,
                      .context = self,
                      .sum_bits = numerics_of(self->target->generator, subject).accumulator_bits};
    runner_describe(out, &self->device, listed, outline->step_count, outline->row_multiple);
    self->inner = subject->format.inner_dim;
    return load_plans(self, &plan, 1);
}

status_t worker_verify_small_problem(worker_t *self, const problem_t *subject,
                                     const library_plan_t *plan) {
    SCOPED(test_fixture_free) test_fixture_t own = {0};
    TRY(test_fixture_create_synthetic(subject, self->target->packer, &own));
    const test_fixture_t *usual = self->fixture;
    worker_set_fixture(self, &own);
    runner_t whole;
    status_t outcome = worker_prepare(self, subject, plan, &whole);
    whole.subset_tile_n = 0;
    if (outcome == OK)
        outcome = verify_synthetic_full(&own, &whole);
    worker_set_fixture(self, usual);
    return outcome;
}

/* On the patterns, so that the estimate holds for any weights of this format and shape. */
status_t worker_estimate(worker_t *self, const library_plan_t *plan, size_t m, double *seconds) {
    TRY(load_plans(self, &plan, 1));
    TRY(share_weights(self, SYNTHETIC_WEIGHTS));
    TRY(send_request(self,
                     (request_t){.kind = ESTIMATE_PLAN, .weights = SYNTHETIC_WEIGHTS, .m = m}));
    enum { TILE_SIDE = 256 }; /* only a few blocks run, and none is larger than this */
    return await_reply(
        self, self->device.timeout_seconds + call_seconds(self, min_size(m, TILE_SIDE), TILE_SIDE),
        seconds, sizeof *seconds);
}

status_t worker_time_plans(worker_t *self, const library_plan_t *const *plans, size_t count,
                           size_t m, timing_options_t terms, timing_t *results) {
    TRY(load_plans(self, plans, count));
    TRY(share_weights(self, REAL_WEIGHTS));
    TRY(send_request(
        self, (request_t){.kind = TIME_PLANS, .weights = REAL_WEIGHTS, .m = m, .timing = terms}));
    const double each = terms.seconds_per_kernel + call_seconds(self, m, self->fixture->n);
    return await_reply(self, 10 * self->device.timeout_seconds + 4 * (double)count * each, results,
                       count * sizeof *results);
}
