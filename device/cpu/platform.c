/* The CPU platform. Each buffer ends at an inaccessible page. */
#include <errno.h>
#include <string.h>
#include <sys/mman.h>

#include "base/clock.h"
#include "base/thread_clock.h"
#include "device/cpu/emulator.h"
#include "device/cpu/meter.h"
#include "device/cpu/partial_call.h"
#include "runtime/cpu.h"

static status_t find_device(size_t number, size_t threads, device_t *out) {
    if (number)
        return FAIL(BAD_INPUT, "there is no device %zu; the CPU is device 0", number);
    *out = (device_t){.features = opscope_cpu_features(),
                      .cache_bytes = opscope_cpu_cache_bytes(),
                      .threads = threads,
                      .timeout_seconds = 3,
                      .slowest_rate = 1e8};
    opscope_cpu_name(out->name, sizeof out->name);
    return OK;
}

static status_t open_cpu(device_context_t *device_context) {
    if (device_context->device.is_emulated)
        return emulator_open(device_context);
    opscope_pool *pool;
    TRY(status_from_runtime(opscope_pool_create((uint32_t)device_context->device.threads, &pool)));
    device_context->defaults.parallel_for = opscope_pool_run;
    device_context->defaults.parallel_context = device_context->platform_data = pool;
    return OK;
}

static void close_cpu(device_context_t *device_context) {
    opscope_pool_destroy(device_context->platform_data);
}

static status_t allocate_guarded(const void *content, memory_use_t use, guarded_buffer_t *out) {
    const size_t size = out->size, usable = round_up(size, page_size());
    char *pages;
    TRY(pages_reserve(size, &pages));
    out->band_before = usable - size;
    out->bytes = (uint8_t *)pages + out->band_before;
    if (mprotect(pages, usable, PROT_READ | PROT_WRITE) != 0)
        return FAIL(SYSTEM_ERROR, "cannot allocate %zu bytes: %s", size, strerror(errno));
    if (out->owner->device.is_emulated)
        TRY(emulator_share(out->owner, pages, usable, use != FOR_INPUT));
    memset(pages, POISON, use == FOR_SCRATCH ? usable : out->band_before);
    if (content)
        memcpy(out->bytes, content, size);
    if (use == FOR_INPUT)
        mprotect(pages, usable, PROT_READ);
    return OK;
}

static void release(const guarded_buffer_t *memory) {
    if (memory->owner->device.is_emulated)
        emulator_unshare(memory->owner, memory->bytes);
    pages_release(memory->bytes - memory->band_before, memory->size);
}

static status_t read_memory(const device_context_t *device_context, const void *address,
                            size_t size, void *out) {
    (void)device_context;
    memcpy(out, address, size);
    return OK;
}

static status_t call(const device_context_t *device_context, const opscope_op *op,
                     const opscope_args *args, const tile_subset_t *subset) {
    (void)subset;
    return device_kernel_status(device_context,
                                opscope_matmul(op, args)); /* only an emulator survives a fault */
}

static status_t repeat_calls(opscope_op op, const opscope_args *args,
                             const before_call_hook_t *hook, size_t calls) {
    for (size_t i = 0; i < calls; i++) {
        hook->run(hook->context, &op);
        TRY(status_from_runtime(opscope_matmul(&op, args)));
    }
    return OK;
}

static status_t time_uncontended(const device_context_t *device_context, const opscope_op *op,
                                 const opscope_args *args, const before_call_hook_t *hook,
                                 size_t calls, double *seconds) {
    (void)device_context;
    meter_t meter;
    meter_start(&meter, op, args);
    TRY(repeat_calls(*op, &meter.args, hook, calls));
    *seconds = meter_seconds(&meter);
    return OK;
}

/* On one thread, CPU time is exactly the undisturbed time. */
static status_t time_calls(const device_context_t *device_context, const opscope_op *op,
                           const opscope_args *args, const before_call_hook_t *hook, size_t calls,
                           double *seconds) {
    if (op->threads == 1)
        return time_uncontended(device_context, op, args, hook, calls, seconds);
    const double start = clock_seconds();
    TRY(repeat_calls(*op, args, hook, calls));
    *seconds = clock_seconds() - start;
    return OK;
}

/* The calling thread never sleeps in a call, so all its time off a core is lost, even to a
 * hypervisor or a quota. Helper threads do sleep, so for them only the scheduler's run-queue time
 * counts. */
static double lost_seconds(const device_context_t *device_context) {
    const double helper_seconds =
        other_threads_runqueue_seconds() / (double)max_size(device_context->device.threads - 1, 1);
    return helper_seconds + clock_seconds() - thread_cpu_seconds();
}

const platform_t cpu_platform = {.target = OPSCOPE_CPU,
                                 .may_be_absent = true,
                                 .allows_unverified = true,
                                 .find_device = find_device,
                                 .find_emulator = emulator_find,
                                 .supports = has_every_feature,
                                 .open = open_cpu,
                                 .close = close_cpu,
                                 .allocate = allocate_guarded,
                                 .release = release,
                                 .read = read_memory,
                                 .call = call,
                                 .time = time_calls,
                                 .time_uncontended = time_uncontended,
                                 .lost_seconds = lost_seconds,
                                 .time_partial_call = cpu_time_partial_call};
