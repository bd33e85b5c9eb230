/* The worker's side: loads plans and calls them through the runtime. */
#include <stdio.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/memory_limit.h"
#include "base/process.h"
#include "tuner/verify/shared_weights.h"
#include "tuner/worker/loaded_plan.h"
#include "tuner/worker/protocol.h"
#include "tuner/worker/worker.h"

typedef struct {
    const target_t *target;
    const backend_t *loader;
    device_context_t where;
    buffer_t shared[WEIGHT_SETS];
    guarded_buffer_t uploaded[WEIGHT_SETS]; /* where kernels cannot read those */
    weight_copies_t copies;
    size_t plan_count;
    library_plan_t received[MAX_TIMED_PLANS];
    loaded_plan_t plans[MAX_TIMED_PLANS];
    int replies;
    bool has_replied; /* to the request in hand */
} server_t;

static status_t tuner_is_gone(void) {
    return FAIL(SYSTEM_ERROR, "the tuner has gone");
}

static status_t receive(void *bytes, size_t size) {
    return read_fully(STDIN_FILENO, bytes, size) ? OK : tuner_is_gone();
}

static status_t receive_buffer(size_t size, buffer_t *out) {
    void *room = buffer_extend(out, size);
    return room ? receive(room, size) : buffer_status(out);
}

/* Sends the reply, if that is still to do, and then part of the answer. */
static status_t answer(server_t *self, status_t outcome, const void *bytes, size_t size) {
    if (!self->has_replied) {
        reply_t response = {.outcome = outcome};
        if (outcome != OK)
            snprintf(response.message, sizeof response.message, "%s", failure_message());
        self->has_replied = true;
        if (!write_fully(self->replies, &response, sizeof response))
            return tuner_is_gone();
    }
    return write_fully(self->replies, bytes, size) ? outcome : tuner_is_gone();
}

static status_t open_device(server_t *self, const request_t *message) {
    (void)message;
    device_t subject;
    TRY(receive(&subject, sizeof subject));
    return device_context_open(self->target->platform, &subject, &self->where);
}

static status_t set_weights(server_t *self, const request_t *message) {
    buffer_t *shared = &self->shared[message->weights];
    guarded_buffer_t *uploaded = &self->uploaded[message->weights];
    if (message->weights == REAL_WEIGHTS)
        weight_copies_free(&self->copies);
    guarded_buffer_free(uploaded);
    shared_weights_unmap(shared);
    int descriptor;
    if (!receive_descriptor(STDIN_FILENO, &descriptor))
        return tuner_is_gone();
    TRY(shared_weights_map(descriptor, message->count, shared));
    if (!self->where.platform->has_own_memory && is_timed(&self->where.device))
        return OK; /* kernels run in this very process */
    return guarded_buffer_create(&self->where, shared->data, shared->size, FOR_INPUT, uploaded);
}

static uint8_t *weights_of(const server_t *self, size_t set) {
    return self->uploaded[set].bytes ? self->uploaded[set].bytes
                                     : (uint8_t *)self->shared[set].data;
}

static status_t receive_plan(const server_t *self, library_plan_t *out) {
    size_t arch, size;
    TRY(receive(&arch, sizeof arch));
    *out = (library_plan_t){.arch = &self->target->generator->architectures[arch]};
    TRY(receive(&out->generated.descriptor, sizeof(plan_descriptor_t)));
    for (size_t i = 0; i < MAX_UNITS; i++) {
        TRY(receive(&size, sizeof size));
        TRY(receive_buffer(size, &out->objects[i]));
    }
    return OK;
}

/* All are received before any is loaded, so that the tuner is listening if one fails. */
static status_t load_plans(server_t *self, const request_t *message) {
    for (size_t i = 0; i < self->plan_count; i++) {
        loaded_plan_free(&self->plans[i]);
        library_plan_free(&self->received[i]);
    }
    self->plan_count = message->count;
    for (size_t i = 0; i < self->plan_count; i++)
        TRY(receive_plan(self, &self->received[i]));
    for (size_t i = 0; i < self->plan_count; i++)
        TRY(loaded_plan_create(&self->where, self->loader, &self->received[i], message->n,
                               message->k, &self->plans[i]));
    return OK;
}

static opscope_op operation(const server_t *self, const request_t *message, size_t plan) {
    opscope_op op = self->plans[plan].op;
    op.weights = weights_of(self, message->weights);
    return op;
}

typedef struct {
    server_t *server;
    size_t row_bytes;
} outlet_t;

static status_t send_row(void *context, size_t row, const float *values) {
    (void)row;
    const outlet_t *out = context;
    return answer(out->server, OK, values, out->row_bytes);
}

static status_t run_first(server_t *self, const request_t *message) {
    SCOPED(buffer_free) buffer_t x = {0};
    TRY(receive_buffer(message->m * message->k * sizeof(float), &x));
    AUTO_FREE float *y = NULL;
    TRY(ALLOCATE(y, message->n));
    const opscope_op op = operation(self, message, 0);
    outlet_t out = {self, message->n * sizeof *y};
    const test_call_t asked = {
        message->m, (const float *)x.data, (unsigned)message->flags, message->subset, send_row,
        &out};
    return harness_call(&self->where, &op, &asked, y);
}

static status_t estimate_first(server_t *self, const request_t *message) {
    const opscope_op op = operation(self, message, 0);
    double seconds;
    TRY(self->loader->estimate(&self->where, &op, &self->received[0], message->m, &seconds));
    return answer(self, OK, &seconds, sizeof seconds);
}

static status_t race_all(server_t *self, const request_t *message) {
    const buffer_t *shared = &self->shared[REAL_WEIGHTS];
    /* Weights that overflow the cache on their own are timed where they are. */
    weight_copies_t only = {.bytes = weights_of(self, REAL_WEIGHTS), .count = 1};
    if (!self->copies.count && cold_copy_count(shared->size, self->where.device.cache_bytes) > 1)
        TRY(weight_copies_create_on_device(&self->where, shared->data, shared->size,
                                           &self->copies));
    opscope_op ops[MAX_TIMED_PLANS];
    for (size_t i = 0; i < self->plan_count; i++)
        ops[i] = operation(self, message, i);
    timing_t results[MAX_TIMED_PLANS];
    TRY(time_interleaved(&self->where, ops, self->plan_count,
                         self->copies.count ? &self->copies : &only, message->m, message->timing,
                         results));
    return answer(self, OK, results, self->plan_count * sizeof *results);
}

static status_t handle(server_t *self, const request_t *message) {
    static status_t (*const handlers[])(server_t *, const request_t *) = {
        [OPEN_DEVICE] = open_device, [SET_WEIGHTS] = set_weights, [LOAD_PLANS] = load_plans,
        [RUN_PLAN] = run_first,      [TIME_PLANS] = race_all,     [ESTIMATE_PLAN] = estimate_first};
    self->has_replied = false;
    return answer(self, handlers[message->kind](self, message), NULL, 0);
}

int worker_serve(const target_t *subject, const backend_t *loader) {
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0}); /* crashes here are routine */
    adapt_to_memory_limit("the worker process", NULL);
    /* Drivers and their layers print, which must not reach the tuner as a reply. */
    static server_t self;
    self.replies = dup(STDOUT_FILENO);
    dup2(STDERR_FILENO, STDOUT_FILENO);
    self.target = subject;
    self.loader = loader;
    for (request_t message; receive(&message, sizeof message) == OK;)
        if (handle(&self, &message) != OK)
            return SYSTEM_ERROR;
    return OK;
}
