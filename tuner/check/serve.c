/* The worker's side: loads plans and calls them through the runtime. */
#include <stdio.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/files.h"
#include "tuner/check/loaded.h"
#include "tuner/check/protocol.h"
#include "tuner/check/worker.h"

typedef struct {
    const backend *loader;
    opscope_pool *pool;
    guarded weights[WEIGHT_SETS];
    size_t weights_size;
    weight_copies copies;
    size_t plan_count;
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

static status set_weights(server *self, const request *message) {
    SCOPED(buffer_free) buffer packed = {0};
    TRY(receive_buffer(message->count, &packed));
    weight_copies_free(&self->copies);
    guarded_free(&self->weights[message->weights]);
    self->weights_size = packed.size;
    return guarded_create(packed.data, packed.size, &self->weights[message->weights]);
}

static status load_plan(const server *self, loaded_plan *out) {
    SCOPED(library_plan_free) library_plan received = {0};
    TRY(receive(&received.draft.outline, sizeof(plan_outline)));
    for (size_t i = 0; i < MOST_PARTS; i++) {
        size_t size;
        TRY(receive(&size, sizeof size));
        TRY(receive_buffer(size, &received.objects[i]));
    }
    return loaded_plan_create(self->loader, &received, out);
}

static status load_plans(server *self, const request *message) {
    while (self->plan_count)
        loaded_plan_free(&self->plans[--self->plan_count]);
    for (; self->plan_count < message->count; self->plan_count++)
        TRY(load_plan(self, &self->plans[self->plan_count]));
    return OK;
}

static opscope_op operation(const server *self, const request *message, size_t plan) {
    opscope_op op =
        loaded_plan_op(&self->plans[plan], message->rows, message->cols, message->threads);
    op.weights = self->weights[message->weights].bytes;
    return op;
}

static status run_first(server *self, const request *message) {
    SCOPED(buffer_free) buffer x = {0};
    TRY(receive_buffer(message->m * message->cols * sizeof(float), &x));
    float *y = buffer_extend(&self->answer, message->m * message->rows * sizeof(float));
    TRY(buffer_status(&self->answer));
    const opscope_op op = operation(self, message, 0);
    return harness_call(&op, self->pool,
                        &(call){message->m, (const float *)x.data, (unsigned)message->extras}, y);
}

static status race_all(server *self, const request *message) {
    if (!self->copies.count) {
        device here;
        TRY(self->loader->find_device(&here));
        TRY(weight_copies_create(self->weights[REAL_WEIGHTS].bytes, self->weights_size,
                                 here.cache_bytes, &self->copies));
    }
    opscope_op ops[MOST_RACERS];
    for (size_t i = 0; i < self->plan_count; i++)
        ops[i] = operation(self, message, i);
    timing *results = buffer_extend(&self->answer, self->plan_count * sizeof *results);
    TRY(buffer_status(&self->answer));
    return race(ops, self->plan_count, &self->copies, self->pool, message->m, message->seconds_each,
                results);
}

static status handle(server *self, const request *message) {
    static status (*const handlers[])(server *, const request *) = {[SET_WEIGHTS] = set_weights,
                                                                    [LOAD_PLANS] = load_plans,
                                                                    [RUN_FIRST] = run_first,
                                                                    [RACE_ALL] = race_all};
    if (!self->pool)
        TRY(from_runtime(opscope_pool_create((uint32_t)message->threads, &self->pool)));
    buffer_clear(&self->answer);
    return handlers[message->kind](self, message);
}

int worker_serve(const backend *loader) {
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0}); /* crashes here are routine */
    static server self;
    self.loader = loader;
    for (request message; receive(&message, sizeof message) == OK;) {
        reply response = {.outcome = handle(&self, &message)};
        if (response.outcome != OK)
            snprintf(response.message, sizeof response.message, "%s", failure_message());
        if (!write_fully(STDOUT_FILENO, &response, sizeof response) || response.outcome != OK ||
            !write_fully(STDOUT_FILENO, self.answer.data, self.answer.size))
            return SYSTEM_ERROR;
    }
    return OK;
}
