/* The worker's side: loads plans and calls them through the runtime. */
#include <stdio.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/files.h"
#include "tuner/check/loaded.h"
#include "tuner/check/protocol.h"
#include "tuner/check/worker.h"

typedef struct {
    const target *target;
    const backend *loader;
    machine where;
    guarded weights[WEIGHT_SETS];
    buffer real_weights; /* until they are copied for timing */
    weight_copies copies;
    size_t plan_count;
    library_plan received[MOST_RACERS];
    loaded_plan plans[MOST_RACERS];
    buffer answer;
} server;

static status receive(void *bytes, size_t size) {
    return read_fully(STDIN_FILENO, bytes, size) ? OK : FAIL(SYSTEM_ERROR, "the tuner has gone");
}

static status receive_buffer(size_t size, buffer *out) {
    void *room = buffer_extend(out, size);
    return room ? receive(room, size) : buffer_status(out);
}

static status open_device(server *self, const request *message) {
    (void)message;
    device subject;
    TRY(receive(&subject, sizeof subject));
    return machine_open(self->target->platform, &subject, &self->where);
}

static status set_weights(server *self, const request *message) {
    SCOPED(buffer_free) buffer patterns = {0};
    buffer *packed = message->weights == REAL_WEIGHTS ? &self->real_weights : &patterns;
    if (message->weights == REAL_WEIGHTS)
        weight_copies_free(&self->copies);
    buffer_clear(packed);
    TRY(receive_buffer(message->count, packed));
    guarded_free(&self->weights[message->weights]);
    return guarded_create(&self->where, packed->data, packed->size, FOR_INPUT,
                          &self->weights[message->weights]);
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
    op.weights = self->weights[message->weights].bytes;
    return op;
}

static status run_first(server *self, const request *message) {
    SCOPED(buffer_free) buffer x = {0};
    TRY(receive_buffer(message->m * message->cols * sizeof(float), &x));
    float *y = buffer_extend(&self->answer, message->m * message->rows * sizeof(float));
    TRY(buffer_status(&self->answer));
    const opscope_op op = operation(self, message, 0);
    const call asked = {message->m, (const float *)x.data, (unsigned)message->extras,
                        message->sample};
    return harness_call(&self->where, &op, &asked, y);
}

static status estimate_first(server *self, const request *message) {
    double *seconds = buffer_extend(&self->answer, sizeof *seconds);
    TRY(buffer_status(&self->answer));
    const opscope_op op = operation(self, message, 0);
    return self->loader->estimate(&self->where, &op, &self->received[0], message->m, seconds);
}

static status race_all(server *self, const request *message) {
    if (!self->copies.count)
        TRY(weight_copies_place(&self->where, self->real_weights.data, self->real_weights.size,
                                &self->copies));
    buffer_free(&self->real_weights);
    opscope_op ops[MOST_RACERS];
    for (size_t i = 0; i < self->plan_count; i++)
        ops[i] = operation(self, message, i);
    timing *results = buffer_extend(&self->answer, self->plan_count * sizeof *results);
    TRY(buffer_status(&self->answer));
    return race(&self->where, ops, self->plan_count, &self->copies, message->m,
                message->seconds_each, results);
}

static status handle(server *self, const request *message) {
    static status (*const handlers[])(server *, const request *) = {
        [OPEN_DEVICE] = open_device, [SET_WEIGHTS] = set_weights,
        [LOAD_PLANS] = load_plans,   [RUN_FIRST] = run_first,
        [RACE_ALL] = race_all,       [ESTIMATE_FIRST] = estimate_first};
    buffer_clear(&self->answer);
    return handlers[message->kind](self, message);
}

int worker_serve(const target *subject, const backend *loader) {
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0}); /* crashes here are routine */
    /* Drivers and their layers print, which must not reach the tuner as a reply. */
    const int replies = dup(STDOUT_FILENO);
    dup2(STDERR_FILENO, STDOUT_FILENO);
    static server self;
    self.target = subject;
    self.loader = loader;
    for (request message; receive(&message, sizeof message) == OK;) {
        reply response = {.outcome = handle(&self, &message)};
        if (response.outcome != OK)
            snprintf(response.message, sizeof response.message, "%s", failure_message());
        if (!write_fully(replies, &response, sizeof response) || response.outcome != OK ||
            !write_fully(replies, self.answer.data, self.answer.size))
            return SYSTEM_ERROR;
    }
    return OK;
}
