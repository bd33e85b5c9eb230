/* Device contexts and guarded buffers: the code that all platforms share. */
#include "device/device.h"

bool has_every_feature(const device_t *device, uint64_t features) {
    return !(features & ~device->features);
}

opscope_device device_binding(const device_context_t *device_context) {
    return (opscope_device){.size = sizeof(opscope_device),
                            .target = device_context->platform->target,
                            .threads = (uint32_t)device_context->device.threads,
                            .context = device_context->native_context,
                            .number = device_context->device.number};
}

const char *device_driver_path(const device_context_t *device_context) {
    return device_context->device.driver.text[0] ? device_context->device.driver.text : NULL;
}

status_t device_context_open(const platform_t *platform, const device_t *device,
                             device_context_t *out) {
    *out = (device_context_t){
        .platform = platform, .device = *device, .defaults.size = sizeof(opscope_args)};
    if (platform->connect)
        TRY(platform->connect(out));
    const opscope_device binding = device_binding(out);
    TRY(status_from_runtime(
        opscope_session_open(&binding, device_driver_path(out), &out->session)));
    return platform->open(out);
}

void device_context_close(device_context_t *device_context) {
    if (device_context->platform_data)
        device_context->platform->close(device_context);
    opscope_session_close(&device_context->session);
    if (device_context->native_context)
        device_context->platform->disconnect(device_context);
    device_context->platform_data = device_context->native_context = NULL;
}

status_t device_kernel_failure(const device_context_t *device_context) {
    if (device_context->platform->ran_out_of_memory &&
        device_context->platform->ran_out_of_memory())
        return FAIL(SYSTEM_ERROR, "%s is out of memory: %s; free some, or use another --device",
                    device_context->device.name, opscope_last_error());
    const char *fault = device_context->platform->last_fault
                            ? device_context->platform->last_fault(device_context)
                            : "";
    return FAIL(CHECK_FAILED, "%s%s%s", opscope_last_error(), *fault ? ": " : "", fault);
}

status_t device_kernel_status(const device_context_t *device_context, opscope_status outcome) {
    return outcome == OPSCOPE_SYSTEM_ERROR ? device_kernel_failure(device_context)
                                           : status_from_runtime(outcome);
}

status_t device_load_kernels(const device_context_t *device_context, opscope_op *op) {
    op->session = &device_context->session;
    op->threads = device_context->session.threads;
    op->kernels = NULL;
    for (size_t i = 0; i < op->plan_count; i++)
        if (device_context->session.executor->check_plan(&device_context->session, op->plans[i]) !=
            OPSCOPE_OK)
            return FAIL(CHECK_FAILED, "%s", opscope_last_error());
    return device_kernel_status(device_context, opscope_load_kernels(op));
}

opscope_args device_call_args(const device_context_t *device_context, size_t m,
                              const guarded_buffer_t *x, const guarded_buffer_t *y,
                              const guarded_buffer_t *workspace) {
    opscope_args args = device_context->defaults;
    args.m = m;
    args.x.pointer = x->bytes;
    args.y.pointer = y->bytes;
    args.workspace.pointer = workspace->bytes;
    return args;
}

status_t guarded_buffer_create(const device_context_t *owner, const void *content, size_t size,
                               memory_use_t use, guarded_buffer_t *out) {
    *out = (guarded_buffer_t){.owner = owner, .size = size};
    return size ? owner->platform->allocate(content, use, out) : OK;
}

static status_t check_band(const guarded_buffer_t *memory, const uint8_t *start, size_t size,
                           const char *name) {
    AUTO_FREE uint8_t *band = NULL;
    TRY(ALLOCATE(band, size));
    TRY(memory->owner->platform->read(memory->owner, start, size, band));
    for (size_t i = 0; i < size; i++)
        if (band[i] != POISON)
            return FAIL(CHECK_FAILED, "it wrote outside %s, %s it", name,
                        start < memory->bytes ? "before" : "after");
    return OK;
}

status_t guarded_buffer_read(const guarded_buffer_t *memory, const char *name, void *out) {
    if (memory->band_before)
        TRY(check_band(memory, memory->bytes - memory->band_before, memory->band_before, name));
    if (memory->band_after)
        TRY(check_band(memory, memory->bytes + memory->size, memory->band_after, name));
    if (!out || !memory->size)
        return OK;
    return memory->owner->platform->read(memory->owner, memory->bytes, memory->size, out);
}

void guarded_buffer_free(guarded_buffer_t *memory) {
    if (memory->bytes)
        memory->owner->platform->release(memory);
    *memory = (guarded_buffer_t){0};
}
