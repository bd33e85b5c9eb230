/* A Vulkan device as a machine. The tuner deals in addresses, and Vulkan in buffers with offsets,
 * so each buffer stands behind a reserved range of addresses that are never touched. */
#include "device/vulkan/devices.h"
#include "device/vulkan/submissions.h"

/* Not a multiple of a descriptor's alignment, so that some of the band before is bound too. */
enum { BAND_BYTES = (16 << 10) + 128 };

typedef struct region {
    char *addresses;
    size_t size;
    vulkan_memory_t memory;
    struct region *next;
} region_t;

/* What verifying and timing need, beyond what the runtime does. */
typedef struct {
    VULKAN_DECLARE(vkCmdFillBuffer)
    submitter_t queue;
    region_t *regions;
} workbench_t;

static submitter_t *queue_of(const device_context_t *self) {
    return &((workbench_t *)self->platform_data)->queue;
}

static status_t open_vulkan(device_context_t *self) {
    vulkan_session_t *session = self->session.state;
    workbench_t *bench;
    TRY(ALLOCATE(bench, 1));
    self->platform_data = bench;
    session->extra_bound_bytes = BAND_BYTES;
    bench->vkCmdFillBuffer = (PFN_vkCmdFillBuffer)session->driver.vkGetDeviceProcAddr(
        session->device, "vkCmdFillBuffer");
    TRY(submitter_open(self, &bench->queue));
    self->defaults.stream = session->commands;
    self->defaults.descriptor_pool = (uint64_t)bench->queue.descriptors;
    return OK;
}

static void close_vulkan(device_context_t *self) {
    submitter_close(queue_of(self));
    free(self->platform_data);
}

/* The link to the region that holds an address, or to NULL. */
static region_t **find_region(const device_context_t *self, const void *address) {
    region_t **link = &((workbench_t *)self->platform_data)->regions;
    while (*link && (uintptr_t)address - (uintptr_t)(*link)->addresses >= (*link)->size)
        link = &(*link)->next;
    return link;
}

/* All zeros for an address that no region holds. */
static vulkan_memory_t memory_at(const device_context_t *self, const void *address) {
    const region_t *found = *find_region(self, address);
    if (!found)
        return (vulkan_memory_t){0};
    return (vulkan_memory_t){found->memory.buffer, found->memory.memory,
                             (size_t)((const char *)address - found->addresses)};
}

static status_t fill(const device_context_t *self, const vulkan_memory_t *memory) {
    const vulkan_session_t *session = self->session.state;
    const workbench_t *bench = self->platform_data;
    TRY(status_from_runtime(opscope_vulkan_begin(session)));
    bench->vkCmdFillBuffer(session->commands, memory->buffer, 0, VK_WHOLE_SIZE,
                           POISON * 0x01010101u);
    return status_from_runtime(opscope_vulkan_finish(session));
}

static status_t allocate_guarded(const void *content, memory_use_t use, guarded_buffer_t *out) {
    const device_context_t *self = out->owner;
    workbench_t *bench = self->platform_data;
    const size_t whole = round_up(out->size, sizeof(uint32_t)) + 2 * (size_t)BAND_BYTES;
    region_t *added;
    TRY(ALLOCATE(added, 1));
    *added = (region_t){.size = whole, .next = bench->regions};
    if (pages_reserve(whole, &added->addresses) != OK) {
        free(added);
        return SYSTEM_ERROR;
    }
    bench->regions = added;
    out->bytes = (uint8_t *)added->addresses + BAND_BYTES;
    out->band_before = out->band_after = BAND_BYTES;
    TRY(status_from_runtime(opscope_vulkan_allocate(self->session.state, whole, &added->memory)));
    TRY(fill(self, &added->memory));
    if (use == FOR_SCRATCH)
        return OK;
    AUTO_FREE uint8_t *zeros = NULL;
    TRY(ALLOCATE(zeros, content ? 0 : out->size));
    const vulkan_upload_t inside = {memory_at(self, out->bytes), content ? content : zeros,
                                    out->size, NULL};
    return status_from_runtime(opscope_vulkan_write(self->session.state, &inside));
}

static void release(const guarded_buffer_t *memory) {
    region_t **link = find_region(memory->owner, memory->bytes);
    AUTO_FREE region_t *gone = *link;
    if (!gone)
        return;
    *link = gone->next;
    opscope_vulkan_free(memory->owner->session.state, &gone->memory);
    pages_release(gone->addresses, gone->size);
}

static status_t read_memory(const device_context_t *self, const void *address, size_t size,
                            void *out) {
    const vulkan_memory_t from = memory_at(self, address);
    return status_from_runtime(opscope_vulkan_read(self->session.state, &from, out, size));
}

static opscope_buffer to_handle(const device_context_t *self, opscope_buffer address) {
    const vulkan_memory_t memory = memory_at(self, address.pointer);
    return (opscope_buffer){.handle = (uint64_t)memory.buffer,
                            .offset = memory.offset + address.offset};
}

/* Weights that no region holds were uploaded by the runtime. */
static status_t record_call(const device_context_t *self, opscope_op op, opscope_args args) {
    const vulkan_memory_t weights = memory_at(self, op.weights);
    if (weights.buffer)
        op.weights = &weights;
    args.x = to_handle(self, args.x);
    args.y = to_handle(self, args.y);
    args.workspace = to_handle(self, args.workspace);
    args.bias = to_handle(self, args.bias);
    return submitter_record(queue_of(self), &op, &args);
}

static status_t call(const device_context_t *self, const opscope_op *op, const opscope_args *args,
                     const tile_subset_t *sample) {
    (void)sample;
    TRY(submitter_begin(queue_of(self)));
    TRY(record_call(self, *op, *args));
    return submitter_finish(queue_of(self));
}

static status_t warm_up(const device_context_t *self, opscope_op op, const opscope_args *args,
                        const before_call_hook_t *supply) {
    const size_t plan = opscope_plan_for(&op, args->m);
    bool is_warm = true;
    for (size_t i = 0; i < op.plans[plan]->step_count; i++) {
        vulkan_pipeline_t *pipeline = opscope_vulkan_pipeline(&op, plan, i);
        is_warm = is_warm && pipeline->is_warm;
        pipeline->is_warm = true;
    }
    if (is_warm)
        return OK;
    supply->run(supply->context, &op);
    return call(self, &op, args, NULL);
}

/* Each call waits for the last, as a model's layers do. */
static status_t time_calls(const device_context_t *self, const opscope_op *op,
                           const opscope_args *args, const before_call_hook_t *supply, size_t calls,
                           double *seconds) {
    TRY(warm_up(self, *op, args, supply));
    opscope_op timed = *op;
    TRY(submitter_begin(queue_of(self)));
    for (size_t i = 0; i < calls; i++) {
        supply->run(supply->context, &timed);
        TRY(record_call(self, timed, *args));
        opscope_vulkan_barrier(self->session.state, args->stream);
    }
    TRY(submitter_finish(queue_of(self)));
    *seconds = queue_of(self)->device_seconds;
    return OK;
}

const platform_t vulkan_platform = {.target = OPSCOPE_VULKAN,
                                    .has_own_memory = true,
                                    .may_be_absent = true,
                                    .find_device = vulkan_find_device,
                                    .find_emulator = vulkan_find_software,
                                    .supports = has_every_feature,
                                    .connect = vulkan_connect,
                                    .disconnect = vulkan_disconnect,
                                    .open = open_vulkan,
                                    .close = close_vulkan,
                                    .allocate = allocate_guarded,
                                    .release = release,
                                    .read = read_memory,
                                    .call = call,
                                    .time = time_calls};
