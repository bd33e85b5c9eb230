/* The Vulkan platform. The tuner uses addresses, and Vulkan uses buffers with offsets. So each
 * buffer is given a reserved range of host addresses, which are never accessed. */
#include "device/vulkan/devices.h"
#include "device/vulkan/submissions.h"

/* Not a multiple of a descriptor's alignment, so that part of the leading guard band is bound
 * too. */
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
} platform_data_t;

static submitter_t *queue_of(const device_context_t *device_context) {
    return &((platform_data_t *)device_context->platform_data)->queue;
}

static status_t open_vulkan(device_context_t *device_context) {
    vulkan_session_t *session = device_context->session.state;
    platform_data_t *data;
    TRY(ALLOCATE(data, 1));
    device_context->platform_data = data;
    session->extra_bound_bytes = BAND_BYTES;
    data->vkCmdFillBuffer = (PFN_vkCmdFillBuffer)session->driver.vkGetDeviceProcAddr(
        session->device, "vkCmdFillBuffer");
    TRY(submitter_open(device_context, &data->queue));
    device_context->defaults.stream = session->commands;
    device_context->defaults.descriptor_pool = (uint64_t)data->queue.descriptors;
    return OK;
}

static void close_vulkan(device_context_t *device_context) {
    submitter_close(queue_of(device_context));
    free(device_context->platform_data);
}

/* The link to the region that holds an address, or to NULL. */
static region_t **find_region(const device_context_t *device_context, const void *address) {
    region_t **link = &((platform_data_t *)device_context->platform_data)->regions;
    while (*link && (uintptr_t)address - (uintptr_t)(*link)->addresses >= (*link)->size)
        link = &(*link)->next;
    return link;
}

/* All zeros for an address that no region holds. */
static vulkan_memory_t memory_at(const device_context_t *device_context, const void *address) {
    const region_t *region = *find_region(device_context, address);
    if (!region)
        return (vulkan_memory_t){0};
    return (vulkan_memory_t){region->memory.buffer, region->memory.memory,
                             (size_t)((const char *)address - region->addresses)};
}

static status_t fill(const device_context_t *device_context, const vulkan_memory_t *memory) {
    const vulkan_session_t *session = device_context->session.state;
    const platform_data_t *data = device_context->platform_data;
    TRY(status_from_runtime(opscope_vulkan_begin(session)));
    data->vkCmdFillBuffer(session->commands, memory->buffer, 0, VK_WHOLE_SIZE,
                          POISON * 0x01010101u);
    return status_from_runtime(opscope_vulkan_finish(session));
}

static status_t allocate_guarded(const void *content, memory_use_t use, guarded_buffer_t *out) {
    const device_context_t *device_context = out->owner;
    platform_data_t *data = device_context->platform_data;
    const size_t whole = round_up(out->size, sizeof(uint32_t)) + 2 * (size_t)BAND_BYTES;
    region_t *added;
    TRY(ALLOCATE(added, 1));
    *added = (region_t){.size = whole, .next = data->regions};
    if (pages_reserve(whole, &added->addresses) != OK) {
        free(added);
        return SYSTEM_ERROR;
    }
    data->regions = added;
    out->bytes = (uint8_t *)added->addresses + BAND_BYTES;
    out->band_before = out->band_after = BAND_BYTES;
    TRY(status_from_runtime(
        opscope_vulkan_allocate(device_context->session.state, whole, &added->memory)));
    TRY(fill(device_context, &added->memory));
    if (use == FOR_SCRATCH)
        return OK;
    AUTO_FREE uint8_t *zeros = NULL;
    TRY(ALLOCATE(zeros, content ? 0 : out->size));
    const vulkan_upload_t inside = {memory_at(device_context, out->bytes),
                                    content ? content : zeros, out->size, NULL};
    return status_from_runtime(opscope_vulkan_write(device_context->session.state, &inside));
}

static void release(const guarded_buffer_t *memory) {
    region_t **link = find_region(memory->owner, memory->bytes);
    AUTO_FREE region_t *region = *link;
    if (!region)
        return;
    *link = region->next;
    opscope_vulkan_free(memory->owner->session.state, &region->memory);
    pages_release(region->addresses, region->size);
}

static status_t read_memory(const device_context_t *device_context, const void *address,
                            size_t size, void *out) {
    const vulkan_memory_t from = memory_at(device_context, address);
    return status_from_runtime(
        opscope_vulkan_read(device_context->session.state, &from, out, size));
}

static opscope_buffer to_handle(const device_context_t *device_context, opscope_buffer address) {
    const vulkan_memory_t memory = memory_at(device_context, address.pointer);
    return (opscope_buffer){.handle = (uint64_t)memory.buffer,
                            .offset = memory.offset + address.offset};
}

/* Weights that no region holds were uploaded by the runtime. */
static status_t record_call(const device_context_t *device_context, opscope_op op,
                            opscope_args args) {
    const vulkan_memory_t weights = memory_at(device_context, op.weights);
    if (weights.buffer)
        op.weights = &weights;
    args.x = to_handle(device_context, args.x);
    args.y = to_handle(device_context, args.y);
    args.workspace = to_handle(device_context, args.workspace);
    args.bias = to_handle(device_context, args.bias);
    return submitter_record(queue_of(device_context), &op, &args);
}

static status_t call(const device_context_t *device_context, const opscope_op *op,
                     const opscope_args *args, const tile_subset_t *subset) {
    (void)subset;
    TRY(submitter_begin(queue_of(device_context)));
    TRY(record_call(device_context, *op, *args));
    return submitter_finish(queue_of(device_context));
}

static status_t warm_up(const device_context_t *device_context, opscope_op op,
                        const opscope_args *args, const before_call_hook_t *hook) {
    const size_t plan = opscope_plan_for(&op, args->m);
    bool is_warm = true;
    for (size_t i = 0; i < op.plans[plan]->step_count; i++) {
        vulkan_pipeline_t *pipeline = opscope_vulkan_pipeline(&op, plan, i);
        is_warm = is_warm && pipeline->is_warm;
        pipeline->is_warm = true;
    }
    if (is_warm)
        return OK;
    hook->run(hook->context, &op);
    return call(device_context, &op, args, NULL);
}

/* Each call waits for the previous one, as a model's layers do. */
static status_t time_calls(const device_context_t *device_context, const opscope_op *op,
                           const opscope_args *args, const before_call_hook_t *hook, size_t calls,
                           double *seconds) {
    TRY(warm_up(device_context, *op, args, hook));
    opscope_op timed = *op;
    TRY(submitter_begin(queue_of(device_context)));
    for (size_t i = 0; i < calls; i++) {
        hook->run(hook->context, &timed);
        TRY(record_call(device_context, timed, *args));
        opscope_vulkan_barrier(device_context->session.state, args->stream);
    }
    TRY(submitter_finish(queue_of(device_context)));
    *seconds = queue_of(device_context)->device_seconds;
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
