/* The worker's side: loads plans and calls them through the runtime. */
#include <stdio.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/memory_limit.h"
#include "base/process.h"
#include "tuner/timing/cuda_estimate.h"
#include "tuner/verify/shared_weights.h"
#include "tuner/worker/loaded_plan.h"
#include "tuner/worker/protocol.h"
#include "tuner/worker/worker.h"

typedef struct {
    const target_t *target;
    const backend_t *loader;
    device_context_t device_context;
    buffer_t shared[WEIGHT_SETS];
    guarded_buffer_t uploaded[WEIGHT_SETS]; /* on a device that cannot read host memory */
    weight_copies_t copies;
    size_t plan_count;
    library_plan_t received[MAX_TIMED_PLANS];
    loaded_plan_t plans[MAX_TIMED_PLANS];
    int replies;
    bool has_replied; /* to the current request */
} server_t;

static status_t tuner_is_gone(void) {
    return FAIL(SYSTEM_ERROR, "the tuner has gone");
}

static status_t receive(void *bytes, size_t size) {
    return read_fully(STDIN_FILENO, bytes, size) ? OK : tuner_is_gone();
}

static status_t receive_buffer(size_t size, buffer_t *out) {
    void *bytes = buffer_extend(out, size);
    return bytes ? receive(bytes, size) : buffer_status(out);
}

/* Sends the reply, if that is still to do, and then part of the answer. */
static status_t send_reply(server_t *server, status_t outcome, const void *bytes, size_t size) {
    if (!server->has_replied) {
        reply_t reply = {.outcome = outcome};
        if (outcome != OK)
            snprintf(reply.message, sizeof reply.message, "%s", failure_message());
        server->has_replied = true;
        if (!write_fully(server->replies, &reply, sizeof reply))
            return tuner_is_gone();
    }
    return write_fully(server->replies, bytes, size) ? outcome : tuner_is_gone();
}

static status_t open_device(server_t *server, const request_t *request) {
    (void)request;
    device_t device;
    TRY(receive(&device, sizeof device));
    return device_context_open(server->target->platform, &device, &server->device_context);
}

static status_t set_weights(server_t *server, const request_t *request) {
    buffer_t *shared = &server->shared[request->weights];
    guarded_buffer_t *uploaded = &server->uploaded[request->weights];
    if (request->weights == REAL_WEIGHTS)
        weight_copies_free(&server->copies);
    guarded_buffer_free(uploaded);
    shared_weights_unmap(shared);
    int descriptor;
    if (!receive_descriptor(STDIN_FILENO, &descriptor))
        return tuner_is_gone();
    TRY(shared_weights_map(descriptor, request->count, shared));
    if (!server->device_context.platform->has_own_memory &&
        is_timed(&server->device_context.device))
        return OK; /* kernels run in this very process */
    return guarded_buffer_create(&server->device_context, shared->data, shared->size, FOR_INPUT,
                                 uploaded);
}

static uint8_t *weights_of(const server_t *server, size_t set) {
    return server->uploaded[set].bytes ? server->uploaded[set].bytes
                                       : (uint8_t *)server->shared[set].data;
}

static status_t receive_plan(const server_t *server, library_plan_t *out) {
    size_t arch, size;
    TRY(receive(&arch, sizeof arch));
    *out = (library_plan_t){.target = server->target->platform->target,
                            .arch = &server->target->generator->architectures[arch]};
    TRY(receive(&out->generated.descriptor, sizeof(plan_descriptor_t)));
    for (size_t i = 0; i < MAX_UNITS; i++) {
        TRY(receive(&size, sizeof size));
        TRY(receive_buffer(size, &out->objects[i]));
    }
    return OK;
}

/* All are received before any is loaded, so that the tuner is listening if one fails. */
static status_t load_plans(server_t *server, const request_t *request) {
    for (size_t i = 0; i < server->plan_count; i++) {
        loaded_plan_free(&server->plans[i]);
        library_plan_free(&server->received[i]);
    }
    server->plan_count = request->count;
    for (size_t i = 0; i < server->plan_count; i++)
        TRY(receive_plan(server, &server->received[i]));
    for (size_t i = 0; i < server->plan_count; i++)
        TRY(loaded_plan_create(&server->device_context, server->loader, &server->received[i],
                               request->n, request->k, &server->plans[i]));
    return OK;
}

static opscope_op operation_for_plan(const server_t *server, const request_t *request,
                                     size_t plan) {
    opscope_op op = server->plans[plan].op;
    op.weights = weights_of(server, request->weights);
    return op;
}

typedef struct {
    server_t *server;
    size_t row_bytes;
} y_sender_t;

static status_t send_y_row(void *context, size_t token, const float *values) {
    (void)token;
    const y_sender_t *sender = context;
    return send_reply(sender->server, OK, values, sender->row_bytes);
}

static status_t run_plan(server_t *server, const request_t *request) {
    SCOPED(buffer_free) buffer_t x = {0};
    TRY(receive_buffer(request->m * request->k * sizeof(float), &x));
    AUTO_FREE float *y = NULL;
    TRY(ALLOCATE(y, request->n));
    const opscope_op op = operation_for_plan(server, request, 0);
    y_sender_t sender = {server, request->n * sizeof *y};
    const test_call_t call = {
        request->m, (const float *)x.data, (unsigned)request->flags, request->subset, send_y_row,
        &sender};
    return harness_call(&server->device_context, &op, &call, y);
}

static status_t estimate_plan_seconds(server_t *server, const request_t *request) {
    const opscope_op op = operation_for_plan(server, request, 0);
    double seconds;
    TRY(cuda_estimate_call(&server->device_context, &op, &server->received[0], request->m,
                           &seconds));
    return send_reply(server, OK, &seconds, sizeof seconds);
}

static status_t time_plans(server_t *server, const request_t *request) {
    const buffer_t *shared = &server->shared[REAL_WEIGHTS];
    /* Weights that overflow the cache on their own are timed where they are. */
    weight_copies_t in_place = {.bytes = weights_of(server, REAL_WEIGHTS), .count = 1};
    if (!server->copies.count &&
        cold_copy_count(shared->size, server->device_context.device.cache_bytes) > 1)
        TRY(weight_copies_create_on_device(&server->device_context, shared->data, shared->size,
                                           &server->copies));
    opscope_op ops[MAX_TIMED_PLANS];
    for (size_t i = 0; i < server->plan_count; i++)
        ops[i] = operation_for_plan(server, request, i);
    timing_t results[MAX_TIMED_PLANS];
    TRY(time_interleaved(&server->device_context, ops, server->plan_count,
                         server->copies.count ? &server->copies : &in_place, request->m,
                         request->timing, results));
    return send_reply(server, OK, results, server->plan_count * sizeof *results);
}

static status_t handle_request(server_t *server, const request_t *request) {
    static status_t (*const handlers[])(server_t *, const request_t *) = {
        [OPEN_DEVICE] = open_device, [SET_WEIGHTS] = set_weights,
        [LOAD_PLANS] = load_plans,   [RUN_PLAN] = run_plan,
        [TIME_PLANS] = time_plans,   [ESTIMATE_PLAN] = estimate_plan_seconds};
    server->has_replied = false;
    return send_reply(server, handlers[request->kind](server, request), NULL, 0);
}

int worker_serve(const target_t *target, const backend_t *loader) {
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0}); /* crashes here are routine */
    adapt_to_memory_limit("the worker process", NULL);
    /* Drivers and their layers print, which must not reach the tuner as a reply. */
    static server_t server;
    server.replies = dup(STDOUT_FILENO);
    dup2(STDERR_FILENO, STDOUT_FILENO);
    server.target = target;
    server.loader = loader;
    for (request_t request; receive(&request, sizeof request) == OK;)
        if (handle_request(&server, &request) != OK)
            return SYSTEM_ERROR;
    return OK;
}
