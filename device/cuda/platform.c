/* The CUDA platform, for a GPU or the simulator. */
#include "device/cuda/platform.h"

#include <string.h>

#include "device/cuda/devices.h"
#include "runtime/cuda_executor.h"

enum {
    BAND_BYTES = 16 << 10,   /* a multiple of the driver's alignment, so buffers keep that */
    CAPTURE_THREAD_LOCAL = 1 /* a CUstreamCaptureMode */
};

/* The driver functions that verifying and timing need beyond the runtime's. */
typedef struct {
    cuda_result_t (*copy_to_host)(void *bytes, uint64_t address, size_t size);
    cuda_result_t (*fill)(uint64_t address, unsigned char value, size_t size);
    cuda_result_t (*create_stream)(void **stream, unsigned flags);
    cuda_result_t (*destroy_stream)(void *stream);
    cuda_result_t (*create_event)(void **event, unsigned flags);
    cuda_result_t (*destroy_event)(void *event);
    cuda_result_t (*record_event)(void *event, void *stream);
    cuda_result_t (*elapsed_time)(float *milliseconds, void *start, void *end);
    cuda_result_t (*begin_capture)(void *stream, int mode);
    cuda_result_t (*end_capture)(void *stream, void **graph);
    cuda_result_t (*instantiate_graph)(void **executable, void *graph, unsigned long long flags);
    cuda_result_t (*upload_graph)(void *executable, void *stream);
    cuda_result_t (*launch_graph)(void *executable, void *stream);
    cuda_result_t (*destroy_executable)(void *executable);
    cuda_result_t (*destroy_graph)(void *graph);
    void *start, *end; /* events */
} platform_data_t;

static const library_function_t driver_functions[] = {
    {"cuMemcpyDtoH_v2", offsetof(platform_data_t, copy_to_host)},
    {"cuMemsetD8_v2", offsetof(platform_data_t, fill)},
    {"cuStreamCreate", offsetof(platform_data_t, create_stream)},
    {"cuStreamDestroy_v2", offsetof(platform_data_t, destroy_stream)},
    {"cuEventCreate", offsetof(platform_data_t, create_event)},
    {"cuEventDestroy_v2", offsetof(platform_data_t, destroy_event)},
    {"cuEventRecord", offsetof(platform_data_t, record_event)},
    {"cuEventElapsedTime", offsetof(platform_data_t, elapsed_time)},
    {"cuStreamBeginCapture_v2", offsetof(platform_data_t, begin_capture)},
    {"cuStreamEndCapture", offsetof(platform_data_t, end_capture)},
    {"cuGraphInstantiateWithFlags", offsetof(platform_data_t, instantiate_graph)},
    {"cuGraphUpload", offsetof(platform_data_t, upload_graph)},
    {"cuGraphLaunch", offsetof(platform_data_t, launch_graph)},
    {"cuGraphExecDestroy", offsetof(platform_data_t, destroy_executable)},
    {"cuGraphDestroy", offsetof(platform_data_t, destroy_graph)},
    {0}};

static const cuda_driver_t *driver_of(const device_context_t *device_context) {
    return &((const cuda_session_t *)device_context->session.state)->driver;
}

const ptxsim_interface_t *device_simulator(const device_context_t *device_context) {
    return driver_simulator(driver_of(device_context));
}

/* Makes the CUDA context current, for SCOPED(leave). If that fails, the driver calls that follow
 * report it. */
static const cuda_session_t *enter(const device_context_t *device_context) {
    return opscope_cuda_enter(device_context->session.state) == OPSCOPE_OK
               ? device_context->session.state
               : NULL;
}

static void leave(const cuda_session_t **entered) {
    if (*entered)
        opscope_cuda_leave(*entered);
}

static status_t check(const device_context_t *device_context, cuda_result_t result,
                      const char *action) {
    return status_from_runtime(opscope_cuda_check(driver_of(device_context), result, action));
}

/* For driver calls that fail after a kernel has faulted. */
static status_t check_kernel(const device_context_t *device_context, cuda_result_t result) {
    return opscope_cuda_check(driver_of(device_context), result, "run it")
               ? device_kernel_failure(device_context)
               : OK;
}

static bool supports(const device_t *device, uint64_t features) {
    return opscope_cuda_runs(device->features, features);
}

static status_t open_cuda(device_context_t *device_context) {
    platform_data_t *data;
    TRY(ALLOCATE(data, 1));
    device_context->platform_data = data;
    const char *missing =
        opscope_find_functions(driver_of(device_context)->library, driver_functions, data);
    if (missing)
        return FAIL(UNAVAILABLE, "the CUDA driver lacks %s; upgrade it", missing);
    SCOPED(leave) const cuda_session_t *entered = enter(device_context);
    /* A blocking stream, so that it waits for copies and fills, which go on the default one. */
    TRY(check(device_context, data->create_stream(&device_context->defaults.stream, 0),
              "create a stream"));
    TRY(check(device_context, data->create_event(&data->start, 0), "create an event"));
    return check(device_context, data->create_event(&data->end, 0), "create an event");
}

static void close_cuda(device_context_t *device_context) {
    AUTO_FREE platform_data_t *data = device_context->platform_data;
    SCOPED(leave) const cuda_session_t *entered = enter(device_context);
    if (data->start)
        data->destroy_event(data->start);
    if (data->end)
        data->destroy_event(data->end);
    if (device_context->defaults.stream)
        data->destroy_stream(device_context->defaults.stream);
}

/* The simulator gets no guard bands. It checks bounds to the byte and tracks uninitialized memory,
 * which poison would hide. */
static status_t allocate_guarded(const void *content, memory_use_t use, guarded_buffer_t *out) {
    const device_context_t *device_context = out->owner;
    const platform_data_t *data = device_context->platform_data;
    SCOPED(leave) const cuda_session_t *entered = enter(device_context);
    const size_t band = device_context->device.is_simulated ? 0 : BAND_BYTES,
                 whole = out->size + 2 * band;
    uint64_t start;
    TRY(check(device_context, driver_of(device_context)->allocate(&start, whole),
              "allocate GPU memory"));
    out->bytes = (uint8_t *)(uintptr_t)(start + band);
    out->band_before = out->band_after = band;
    cuda_result_t result = band ? data->fill(start, POISON, whole) : 0;
    if (result == 0 && content)
        result = driver_of(device_context)->copy_to_device(start + band, content, out->size);
    else if (result == 0 && use != FOR_SCRATCH)
        result = data->fill(start + band, 0, out->size);
    return check(device_context, result, "fill GPU memory");
}

static void release(const guarded_buffer_t *memory) {
    SCOPED(leave) const cuda_session_t *entered = enter(memory->owner);
    driver_of(memory->owner)->free((uintptr_t)memory->bytes - memory->band_before);
}

static status_t read_memory(const device_context_t *device_context, const void *address,
                            size_t size, void *out) {
    const platform_data_t *data = device_context->platform_data;
    SCOPED(leave) const cuda_session_t *entered = enter(device_context);
    return check(device_context, data->copy_to_host(out, (uintptr_t)address, size),
                 "read GPU memory");
}

static status_t call_and_wait(const device_context_t *device_context, const opscope_op *op,
                              const opscope_args *args) {
    TRY(device_kernel_status(device_context, opscope_matmul(op, args)));
    SCOPED(leave) const cuda_session_t *entered = enter(device_context);
    return check_kernel(device_context,
                        driver_of(device_context)->synchronize_stream(args->stream));
}

/* Two steps may share a kernel and one may be skipped, so launches are matched to steps in order.
 */
typedef struct {
    const step_observer_t *observer;
    const opscope_plan *plan;
    size_t step;
} plan_cursor_t;

static size_t find_step(plan_cursor_t *cursor, const char *kernel) {
    while (cursor->step + 1 < cursor->plan->step_count &&
           strcmp(cursor->plan->steps[cursor->step]->entry, kernel) != 0)
        cursor->step++;
    return cursor->step;
}

static bool wants_step_block(void *context, const char *kernel, uint64_t block) {
    plan_cursor_t *cursor = context;
    const step_observer_t *observer = cursor->observer;
    return observer->wants_block(observer->context, find_step(cursor, kernel), block);
}

static void report_step_counters(void *context, const char *kernel,
                                 const ptxsim_counters_t *counters) {
    plan_cursor_t *cursor = context;
    const size_t step = find_step(cursor, kernel);
    if (cursor->observer->finished)
        cursor->observer->finished(cursor->observer->context, step, counters);
    cursor->step++;
}

status_t cuda_observe_call(const device_context_t *device_context, const opscope_op *op,
                           const opscope_args *args, const step_observer_t *observer) {
    const ptxsim_interface_t *simulator = device_simulator(device_context);
    if (!simulator)
        return FAIL(UNAVAILABLE, "only the simulator can watch a kernel's blocks");
    plan_cursor_t cursor = {observer, op->plans[opscope_plan_for(op, args->m)], 0};
    simulator->observe(&(ptxsim_observer_t){wants_step_block, report_step_counters, &cursor});
    const status_t outcome = call_and_wait(device_context, op, args);
    simulator->observe(NULL);
    return outcome;
}

typedef struct {
    const tile_subset_t *subset;
    opscope_op op;
    size_t m;
} subset_call_t;

static bool is_in_subset(void *context, size_t number, uint64_t block) {
    const subset_call_t *call = context;
    const opscope_step *step = call->op.plans[opscope_plan_for(&call->op, call->m)]->steps[number];
    const size_t tasks = opscope_task_count(step, call->m),
                 blocks_per_task = opscope_schedule_step(&call->op, step, tasks).blocks / tasks;
    return tile_subset_needs_task(call->subset, step, call->m, block / blocks_per_task);
}

static status_t call(const device_context_t *device_context, const opscope_op *op,
                     const opscope_args *args, const tile_subset_t *subset) {
    if (!subset->tile_n)
        return call_and_wait(device_context, op, args);
    subset_call_t subset_call = {subset, *op, args->m};
    subset_call.op.keeps_tiles_apart = true;
    return cuda_observe_call(device_context, &subset_call.op, args,
                             &(step_observer_t){is_in_subset, NULL, &subset_call});
}

typedef struct {
    const platform_data_t *data;
    void *graph, *executable;
} recording_t;

static void recording_free(recording_t *calls) {
    if (calls->executable)
        calls->data->destroy_executable(calls->executable);
    if (calls->graph)
        calls->data->destroy_graph(calls->graph);
}

static status_t record_calls(const device_context_t *device_context, opscope_op op,
                             const opscope_args *args, const before_call_hook_t *hook, size_t calls,
                             recording_t *out) {
    const platform_data_t *data = out->data;
    TRY(check(device_context, data->begin_capture(args->stream, CAPTURE_THREAD_LOCAL),
              "begin a capture"));
    status_t outcome = OK;
    for (size_t i = 0; outcome == OK && i < calls; i++) {
        hook->run(hook->context, &op);
        outcome = device_kernel_status(device_context, opscope_matmul(&op, args));
    }
    const cuda_result_t ended = data->end_capture(args->stream, &out->graph);
    TRY(outcome);
    TRY(check(device_context, ended, "capture a graph"));
    TRY(check(device_context, data->instantiate_graph(&out->executable, out->graph, 0),
              "build a graph"));
    return check(device_context, data->upload_graph(out->executable, args->stream),
                 "upload a graph");
}

/* A launch costs the host about as long as a small kernel runs, so the calls are replayed from a
 * graph. Each timing captures a new graph, so that it moves on to weights that are still cold. */
static status_t time_calls(const device_context_t *device_context, const opscope_op *op,
                           const opscope_args *args, const before_call_hook_t *hook, size_t calls,
                           double *seconds) {
    const platform_data_t *data = device_context->platform_data;
    SCOPED(leave) const cuda_session_t *entered = enter(device_context);
    SCOPED(recording_free) recording_t recorded = {.data = data};
    TRY(record_calls(device_context, *op, args, hook, calls, &recorded));
    TRY(check_kernel(device_context, data->record_event(data->start, args->stream)));
    TRY(check_kernel(device_context, data->launch_graph(recorded.executable, args->stream)));
    TRY(check_kernel(device_context, data->record_event(data->end, args->stream)));
    TRY(check_kernel(device_context, driver_of(device_context)->synchronize_stream(args->stream)));
    float milliseconds = 0;
    TRY(check(device_context, data->elapsed_time(&milliseconds, data->start, data->end),
              "read a time"));
    *seconds = milliseconds / 1e3;
    return OK;
}

static const char *last_fault(const device_context_t *device_context) {
    const ptxsim_interface_t *simulator = device_simulator(device_context);
    const char *fault = simulator ? simulator->last_fault() : NULL;
    return fault ? fault : "";
}

static bool ran_out_of_memory(void) {
    return opscope_cuda_last_failure() == CUDA_OUT_OF_MEMORY;
}

const platform_t cuda_platform = {.target = OPSCOPE_CUDA,
                                  .has_own_memory = true,
                                  .find_device = cuda_find_device,
                                  .find_simulator = cuda_find_simulator,
                                  .supports = supports,
                                  .open = open_cuda,
                                  .close = close_cuda,
                                  .allocate = allocate_guarded,
                                  .release = release,
                                  .read = read_memory,
                                  .call = call,
                                  .time = time_calls,
                                  .last_fault = last_fault,
                                  .ran_out_of_memory = ran_out_of_memory};
