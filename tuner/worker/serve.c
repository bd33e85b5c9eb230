/* The worker's side: loads plans and calls them through the runtime. */
#include <stdio.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/memory_limit.h"
#include "base/process.h"
#include "tuner/verify/shared.h"
#include "tuner/worker/loaded.h"
#include "tuner/worker/protocol.h"
#include "tuner/worker/worker.h"

typedef struct {
    const target *target;
    const backend *loader;
    machine where;
    buffer shared[WEIGHT_SETS];
    guarded uploaded[WEIGHT_SETS]; /* where kernels cannot read those */
    weight_copies copies;
    size_t plan_count;
    library_plan received[MOST_RACERS];
    loaded_plan plans[MOST_RACERS];
    int replies;
    bool has_replied; /* to the request in hand */
} server;

static status tuner_is_gone(void) {
    return FAIL(SYSTEM_ERROR, "the tuner has gone");
}

static status receive(void *bytes, size_t size) {
    return read_fully(STDIN_FILENO, bytes, size) ? OK : tuner_is_gone();
}

static status receive_buffer(size_t size, buffer *out) {
    void *room = buffer_extend(out, size);
    return room ? receive(room, size) : buffer_status(out);
}

/* Sends the reply, if that is still to do, and then part of the answer. */
static status answer(server *self, status outcome, const void *bytes, size_t size) {
    if (!self->has_replied) {
        reply response = {.outcome = outcome};
        if (outcome != OK)
            snprintf(response.message, sizeof response.message, "%s", failure_message());
        self->has_replied = true;
        if (!write_fully(self->replies, &response, sizeof response))
            return tuner_is_gone();
    }
    return write_fully(self->replies, bytes, size) ? outcome : tuner_is_gone();
}

static status open_device(server *self, const request *message) {
    (void)message;
    device subject;
    TRY(receive(&subject, sizeof subject));
    return machine_open(self->target->platform, &subject, &self->where);
}

static status set_weights(server *self, const request *message) {
    buffer *shared = &self->shared[message->weights];
    guarded *uploaded = &self->uploaded[message->weights];
    if (message->weights == REAL_WEIGHTS)
        weight_copies_free(&self->copies);
    guarded_free(uploaded);
    shared_unmap(shared);
    int descriptor;
    if (!receive_descriptor(STDIN_FILENO, &descriptor))
        return tuner_is_gone();
    TRY(shared_map(descriptor, message->count, shared));
    if (!self->where.platform->has_own_memory && is_timed(&self->where.device))
        return OK; /* kernels run in this very process */
    return guarded_create(&self->where, shared->data, shared->size, FOR_INPUT, uploaded);
}

static uint8_t *weights_of(const server *self, size_t set) {
    return self->uploaded[set].bytes ? self->uploaded[set].bytes
                                     : (uint8_t *)self->shared[set].data;
}

static status receive_plan(const server *self, library_plan *out) {
    size_t arch, size;
    TRY(receive(&arch, sizeof arch));
    *out = (library_plan){.arch = &self->target->generator->architectures[arch]};
    TRY(receive(&out->draft.outline, sizeof(plan_outline)));
    for (size_t i = 0; i < MOST_UNITS; i++) {
        TRY(receive(&size, sizeof size));
        TRY(receive_buffer(size, &out->objects[i]));
    }
    return OK;
}

/* All are received before any is loaded, so that the tuner is listening if one fails. */
static status load_plans(server *self, const request *message) {
    for (size_t i = 0; i < self->plan_count; i++) {
        loaded_plan_free(&self->plans[i]);
        library_plan_free(&self->received[i]);
    }
    self->plan_count = message->count;
    for (size_t i = 0; i < self->plan_count; i++)
        TRY(receive_plan(self, &self->received[i]));
    for (size_t i = 0; i < self->plan_count; i++)
        TRY(loaded_plan_create(&self->where, self->loader, &self->received[i], message->rows,
                               message->cols, &self->plans[i]));
    return OK;
}

static opscope_op operation(const server *self, const request *message, size_t plan) {
    opscope_op op = self->plans[plan].op;
    op.weights = weights_of(self, message->weights);
    return op;
}

typedef struct {
    server *server;
    size_t row_bytes;
} outlet;

static status send_row(void *context, size_t row, const float *values) {
    (void)row;
    const outlet *out = context;
    return answer(out->server, OK, values, out->row_bytes);
}

static status run_first(server *self, const request *message) {
    SCOPED(buffer_free) buffer x = {0};
    TRY(receive_buffer(message->m * message->cols * sizeof(float), &x));
    AUTO_FREE float *y = NULL;
    TRY(ALLOCATE(y, message->rows));
    const opscope_op op = operation(self, message, 0);
    outlet out = {self, message->rows * sizeof *y};
    const call asked = {
        message->m, (const float *)x.data, (unsigned)message->extras, message->sample, send_row,
        &out};
    return harness_call(&self->where, &op, &asked, y);
}

static status estimate_first(server *self, const request *message) {
    const opscope_op op = operation(self, message, 0);
    double seconds;
    TRY(self->loader->estimate(&self->where, &op, &self->received[0], message->m, &seconds));
    return answer(self, OK, &seconds, sizeof seconds);
}

static status race_all(server *self, const request *message) {
    const buffer *shared = &self->shared[REAL_WEIGHTS];
    /* Weights that overflow the cache on their own are timed where they are. */
    weight_copies only = {.bytes = weights_of(self, REAL_WEIGHTS), .count = 1};
    if (!self->copies.count && cold_copy_count(shared->size, self->where.device.cache_bytes) > 1)
        TRY(weight_copies_place(&self->where, shared->data, shared->size, &self->copies));
    opscope_op ops[MOST_RACERS];
    for (size_t i = 0; i < self->plan_count; i++)
        ops[i] = operation(self, message, i);
    timing results[MOST_RACERS];
    TRY(race(&self->where, ops, self->plan_count, self->copies.count ? &self->copies : &only,
             message->m, message->terms, results));
    return answer(self, OK, results, self->plan_count * sizeof *results);
}

static status handle(server *self, const request *message) {
    static status (*const handlers[])(server *, const request *) = {
        [OPEN_DEVICE] = open_device, [SET_WEIGHTS] = set_weights,
        [LOAD_PLANS] = load_plans,   [RUN_FIRST] = run_first,
        [RACE_ALL] = race_all,       [ESTIMATE_FIRST] = estimate_first};
    self->has_replied = false;
    return answer(self, handlers[message->kind](self, message), NULL, 0);
}

int worker_serve(const target *subject, const backend *loader) {
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0}); /* crashes here are routine */
    adapt_to_memory_limit("the worker process", NULL);
    /* Drivers and their layers print, which must not reach the tuner as a reply. */
    static server self;
    self.replies = dup(STDOUT_FILENO);
    dup2(STDERR_FILENO, STDOUT_FILENO);
    self.target = subject;
    self.loader = loader;
    for (request message; receive(&message, sizeof message) == OK;)
        if (handle(&self, &message) != OK)
            return SYSTEM_ERROR;
    return OK;
}
