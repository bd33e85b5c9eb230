/* Predicts each dispatch's time from its pipeline's earlier ones. A new pipeline is assumed to run
 * at the device's slowest_rate. A fixed limit on work would either trip a slow GPU's watchdog, or
 * cut a fast GPU's calls too small to fill it, and so spoil their times. */
#include "device/vulkan/submissions.h"

#include <math.h>

#include "base/clock.h"
#include "device/vulkan/devices.h"

enum { MAX_DISPATCHES = 4096 }; /* in a submission; each may take a descriptor set */
/* Far below any watchdog's limit, because a pipeline's rate changes with the shape and the batch.
 */
static const double submission_seconds = 0.05;

static status_t check(VkResult result, const char *action) {
    return status_from_runtime(opscope_vulkan_check(result, action));
}

static void write_timestamp(const submitter_t *submitter, uint32_t query) {
    const vulkan_session_t *session = submitter->owner->session.state;
    if (!submitter->timestamps)
        return;
    submitter->vkCmdResetQueryPool(session->commands, submitter->timestamps, query, 1);
    submitter->vkCmdWriteTimestamp(session->commands, VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT,
                                   submitter->timestamps, query);
}

static status_t read_timestamps(const submitter_t *submitter, double *seconds) {
    const vulkan_session_t *session = submitter->owner->session.state;
    uint64_t ticks[2];
    TRY(check(submitter->vkGetQueryPoolResults(session->device, submitter->timestamps, 0, 2,
                                               sizeof ticks, ticks, sizeof *ticks,
                                               VK_QUERY_RESULT_64_BIT | VK_QUERY_RESULT_WAIT_BIT),
              "read a time"));
    const uint64_t elapsed =
        (ticks[1] - ticks[0]) & UINT64_MAX >> (64 - vulkan_timestamp_bits(submitter->owner));
    *seconds = 1e-9 * (double)elapsed * session->properties.core.limits.timestampPeriod;
    return OK;
}

static double seconds_per_work(const submitter_t *submitter, const vulkan_pipeline_t *pipeline) {
    return pipeline->seconds_per_work > 0 ? pipeline->seconds_per_work
                                          : 1 / submitter->owner->device.slowest_rate;
}

/* No pipeline took longer than the whole submission. If the submission overran, any of them may be
 * the cause. */
static void update_rates(const submitter_t *submitter, double seconds) {
    const double overrun =
        seconds > submission_seconds ? seconds / submitter->predicted_seconds : 1;
    for (size_t i = 0; i < submitter->pipeline_count; i++) {
        vulkan_pipeline_t *pipeline = submitter->pending[i].pipeline;
        pipeline->seconds_per_work = fmin(overrun * seconds_per_work(submitter, pipeline),
                                          seconds / submitter->pending[i].work);
    }
}

static status_t start_recording(submitter_t *submitter) {
    const vulkan_session_t *session = submitter->owner->session.state;
    submitter->pipeline_count = submitter->dispatch_count = 0;
    submitter->predicted_seconds = 0;
    TRY(status_from_runtime(opscope_vulkan_begin(session)));
    write_timestamp(submitter, 0);
    return check(submitter->vkResetDescriptorPool(session->device, submitter->descriptors, 0),
                 "reset a descriptor pool");
}

/* Rates come from the host's clock, which can only overstate. So do times, if the queue has no
 * timestamps. */
status_t submitter_finish(submitter_t *submitter) {
    write_timestamp(submitter, 1);
    const double start = clock_seconds();
    if (opscope_vulkan_finish(submitter->owner->session.state) != OPSCOPE_OK)
        return device_kernel_failure(submitter->owner);
    double seconds = clock_seconds() - start;
    update_rates(submitter, seconds);
    if (submitter->timestamps)
        TRY(read_timestamps(submitter, &seconds));
    submitter->device_seconds += seconds;
    return OK;
}

static size_t tasks_that_fit(const vulkan_pacer_t *pacer, const vulkan_pipeline_t *pipeline,
                             double task_work, size_t tasks) {
    const double task_seconds = task_work * seconds_per_work((const submitter_t *)pacer, pipeline);
    return (size_t)fmax(fmin(submission_seconds / task_seconds, (double)tasks), 1);
}

static status_t make_room(submitter_t *submitter, double seconds) {
    const bool is_full = submitter->predicted_seconds + seconds > submission_seconds ||
                         submitter->dispatch_count == MAX_DISPATCHES ||
                         submitter->pipeline_count == MAX_PENDING_PIPELINES;
    if (!is_full || submitter->dispatch_count == 0)
        return OK;
    TRY(submitter_finish(submitter));
    return start_recording(submitter);
}

static void add_pending(submitter_t *submitter, vulkan_pipeline_t *pipeline, double work) {
    size_t i = 0;
    while (i < submitter->pipeline_count && submitter->pending[i].pipeline != pipeline)
        i++;
    if (i == submitter->pipeline_count)
        submitter->pending[submitter->pipeline_count++] = (pending_work_t){pipeline, 0};
    submitter->pending[i].work += work;
    submitter->predicted_seconds += work * seconds_per_work(submitter, pipeline);
    submitter->dispatch_count++;
}

static opscope_status reserve(vulkan_pacer_t *pacer, vulkan_pipeline_t *pipeline, double task_work,
                              size_t *tasks) {
    submitter_t *submitter = (submitter_t *)pacer;
    submitter->outcome =
        make_room(submitter, (double)*tasks * task_work * seconds_per_work(submitter, pipeline));
    if (submitter->outcome != OK)
        return OPSCOPE_SYSTEM_ERROR;
    *tasks = tasks_that_fit(pacer, pipeline, task_work, *tasks);
    add_pending(submitter, pipeline, (double)*tasks * task_work);
    return OPSCOPE_OK;
}

status_t submitter_begin(submitter_t *submitter) {
    submitter->device_seconds = 0;
    submitter->outcome = OK;
    return start_recording(submitter);
}

status_t submitter_record(submitter_t *submitter, const opscope_op *op, const opscope_args *args) {
    vulkan_session_t *session = op->session->state;
    session->pacer = &submitter->pacer;
    const opscope_status recorded = opscope_matmul(op, args);
    session->pacer = NULL;
    TRY(submitter->outcome);
    /* The kernel's fault, since another tile size may fit. */
    return recorded == OPSCOPE_UNSUPPORTED ? device_kernel_failure(submitter->owner)
                                           : status_from_runtime(recorded);
}

status_t submitter_open(const device_context_t *owner, submitter_t *out) {
    const vulkan_session_t *session = owner->session.state;
    *out = (submitter_t){.pacer = {tasks_that_fit, reserve}, .owner = owner};
#define FIND(name) \
    out->name = (PFN_##name)session->driver.vkGetDeviceProcAddr(session->device, #name);
    SUBMISSION_FUNCTIONS(FIND)
#undef FIND
    const VkDescriptorPoolSize buffers = {VK_DESCRIPTOR_TYPE_STORAGE_BUFFER,
                                          MAX_DISPATCHES * BINDINGS};
    const VkDescriptorPoolCreateInfo sets = {.sType = VK_STRUCTURE_TYPE_DESCRIPTOR_POOL_CREATE_INFO,
                                             .maxSets = MAX_DISPATCHES,
                                             .poolSizeCount = 1,
                                             .pPoolSizes = &buffers};
    const VkQueryPoolCreateInfo two_times = {.sType = VK_STRUCTURE_TYPE_QUERY_POOL_CREATE_INFO,
                                             .queryType = VK_QUERY_TYPE_TIMESTAMP,
                                             .queryCount = 2};
    TRY(check(out->vkCreateDescriptorPool(session->device, &sets, NULL, &out->descriptors),
              "create a descriptor pool"));
    if (!vulkan_timestamp_bits(owner))
        return OK;
    return check(out->vkCreateQueryPool(session->device, &two_times, NULL, &out->timestamps),
                 "create a query pool");
}

void submitter_close(submitter_t *submitter) {
    const vulkan_session_t *session = submitter->owner->session.state;
    submitter->vkDestroyQueryPool(session->device, submitter->timestamps, NULL);
    submitter->vkDestroyDescriptorPool(session->device, submitter->descriptors, NULL);
}
