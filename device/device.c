/* What machines of every platform share. */
#include "device/device.h"

bool has_every_feature(const device_t *subject, uint64_t features) {
    return !(features & ~subject->features);
}

opscope_device device_binding(const device_context_t *self) {
    return (opscope_device){.size = sizeof(opscope_device),
                            .target = self->platform->target,
                            .threads = (uint32_t)self->device.threads,
                            .context = self->native_context,
                            .number = self->device.number};
}

const char *device_driver_path(const device_context_t *self) {
    return self->device.driver.text[0] ? self->device.driver.text : NULL;
}

status_t device_context_open(const platform_t *kind, const device_t *subject,
                             device_context_t *out) {
    *out = (device_context_t){
        .platform = kind, .device = *subject, .defaults.size = sizeof(opscope_args)};
    if (kind->connect)
        TRY(kind->connect(out));
    const opscope_device binding = device_binding(out);
    TRY(status_from_runtime(
        opscope_session_open(&binding, device_driver_path(out), &out->session)));
    return kind->open(out);
}

void device_context_close(device_context_t *self) {
    if (self->platform_data)
        self->platform->close(self);
    opscope_session_close(&self->session);
    if (self->native_context)
        self->platform->disconnect(self);
    self->platform_data = self->native_context = NULL;
}

status_t device_kernel_failure(const device_context_t *self) {
    const char *fault = self->platform->last_fault ? self->platform->last_fault(self) : "";
    return FAIL(CHECK_FAILED, "%s%s%s", opscope_last_error(), *fault ? ": " : "", fault);
}

status_t device_kernel_status(const device_context_t *self, opscope_status outcome) {
    return outcome == OPSCOPE_SYSTEM_ERROR ? device_kernel_failure(self)
                                           : status_from_runtime(outcome);
}

status_t device_load_kernels(const device_context_t *self, opscope_op *op) {
    op->session = &self->session;
    op->threads = self->session.threads;
    op->kernels = NULL;
    for (size_t i = 0; i < op->plan_count; i++)
        if (self->session.executor->check_plan(&self->session, op->plans[i]) != OPSCOPE_OK)
            return FAIL(CHECK_FAILED, "%s", opscope_last_error());
    return device_kernel_status(self, opscope_load_kernels(op));
}

opscope_args device_call_args(const device_context_t *self, size_t m, const guarded_buffer_t *x,
                              const guarded_buffer_t *y, const guarded_buffer_t *workspace) {
    opscope_args args = self->defaults;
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
