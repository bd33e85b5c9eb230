/* The tuner's side of the worker: starts it, and waits for its replies with a timeout. */
#include "tuner/check/worker.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/process.h"
#include "tuner/check/protocol.h"

/* A call may take this long, plus its multiply-adds at a rate far below any real kernel's. */
static const double base_timeout = 3, slowest_rate = 1e8;
static const double setup_timeout = 300;

static int stop(worker *self) {
    kill(self->process, SIGKILL);
    close(self->channel);
    const int wait_status = process_wait(self->process);
    self->process = 0;
    self->has_weights = false;
    return wait_status;
}

void worker_stop(worker *self) {
    if (self->process)
        stop(self);
}

void worker_examine(worker *self, const examination *exam) {
    self->exam = exam;
    self->has_weights = false;
}

static status start(worker *self) {
    signal(SIGPIPE, SIG_IGN); /* a dead worker is an error to report */
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        return FAIL(SYSTEM_ERROR, "cannot start a worker: %s", strerror(errno));
    const char *const arguments[] = {"/proc/self/exe", WORKER_FLAG, self->target_name, NULL};
    pid_t process;
    const status outcome =
        process_start(arguments, (const int[]){ends[1], ends[1], STDERR_FILENO}, &process);
    close(ends[1]);
    if (outcome != OK)
        close(ends[0]);
    self->channel = ends[0];
    self->process = outcome == OK ? process : 0;
    return outcome;
}

static status lost(worker *self) {
    const int wait_status = stop(self);
    if (WIFSIGNALED(wait_status))
        return FAIL(CHECK_FAILED, "it crashed (%s)", strsignal(WTERMSIG(wait_status)));
    return FAIL(CHECK_FAILED, "it ended its process with status %d", WEXITSTATUS(wait_status));
}

static status send_bytes(worker *self, const void *bytes, size_t size) {
    return write_fully(self->channel, bytes, size) ? OK : lost(self);
}

static status send_request(worker *self, request message) {
    message.rows = self->exam->rows;
    message.cols = self->exam->cols;
    message.threads = self->threads;
    return send_bytes(self, &message, sizeof message);
}

static status await_reply(worker *self, double timeout, void *answer, size_t size) {
    /* In short waits, so that time spent suspended (Ctrl-Z) is not held against a kernel. */
    enum { WAIT_MILLISECONDS = 250 };
    struct pollfd channel = {.fd = self->channel, .events = POLLIN};
    for (size_t waits = 0; poll(&channel, 1, WAIT_MILLISECONDS) <= 0; waits++) {
        if ((double)(waits * WAIT_MILLISECONDS) / 1000 > timeout) {
            stop(self);
            return FAIL(CHECK_FAILED, "it did not finish within %.0f s", timeout);
        }
    }
    reply response;
    if (!read_fully(self->channel, &response, sizeof response))
        return lost(self);
    if (response.outcome != OK) {
        stop(self);
        return FAIL(response.outcome, "%.*s", MESSAGE_SIZE - 1, response.message);
    }
    return read_fully(self->channel, answer, size) ? OK : lost(self);
}

static status send_weights(worker *self) {
    for (size_t set = 0; set < WEIGHT_SETS; set++) {
        const buffer *packed = &self->exam->packed[set];
        TRY(send_request(self,
                         (request){.kind = SET_WEIGHTS, .weights = set, .count = packed->size}));
        TRY(send_bytes(self, packed->data, packed->size));
        TRY(await_reply(self, setup_timeout, NULL, 0));
    }
    self->has_weights = true;
    return OK;
}

static status load_plans(worker *self, const library_plan *const *plans, size_t count) {
    if (!self->process)
        TRY(start(self));
    if (!self->has_weights && send_weights(self) != OK) /* no kernel has run, so none is to blame */
        return FAIL(SYSTEM_ERROR, "the worker process could not start: %s", failure_message());
    TRY(send_request(self, (request){.kind = LOAD_PLANS, .count = count}));
    for (size_t i = 0; i < count; i++) {
        TRY(send_bytes(self, &plans[i]->draft.outline, sizeof(plan_outline)));
        for (const buffer *object = plans[i]->objects; object < plans[i]->objects + MOST_PARTS;
             object++) {
            TRY(send_bytes(self, &object->size, sizeof object->size));
            TRY(send_bytes(self, object->data, object->size));
        }
    }
    return await_reply(self, setup_timeout, NULL, 0);
}

static double call_seconds(const worker *self, size_t m) {
    return (double)m * (double)self->exam->rows * (double)self->exam->cols / slowest_rate;
}

static status run_first(void *context, weight_set weights, const call *each, float *y) {
    worker *self = context;
    TRY(send_request(
        self,
        (request){.kind = RUN_FIRST, .weights = weights, .m = each->m, .extras = each->extras}));
    TRY(send_bytes(self, each->x, each->m * self->exam->cols * sizeof(float)));
    return await_reply(self, base_timeout + call_seconds(self, each->m), y,
                       each->m * self->exam->rows * sizeof(float));
}

status worker_prepare(worker *self, const library_plan *plan, runner *out) {
    const plan_outline *outline = &plan->draft.outline;
    *out = (runner){run_first, self, outline->row_multiple,
                    outline->steps[outline->step_count - 1].rows_per_task};
    return load_plans(self, &plan, 1);
}

status worker_race(worker *self, const library_plan *const *plans, size_t count, size_t m,
                   double seconds_each, timing *results) {
    TRY(load_plans(self, plans, count));
    TRY(send_request(self, (request){.kind = RACE_ALL, .m = m, .seconds_each = seconds_each}));
    return await_reply(
        self, 10 * base_timeout + 4 * (double)count * (seconds_each + call_seconds(self, m)),
        results, count * sizeof *results);
}
