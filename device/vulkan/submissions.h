/* Splits calls into short submissions. A driver resets a GPU whose submission runs too long, on
 * amdgpu and Windows after 2 s, and other programs' work is lost with it. */
#ifndef DEVICE_VULKAN_SUBMISSIONS_H
#define DEVICE_VULKAN_SUBMISSIONS_H

#include "device/device.h"
#include "runtime/vulkan_session.h"

#define SUBMISSION_FUNCTIONS(EACH) \
    EACH(vkCreateDescriptorPool)   \
    EACH(vkResetDescriptorPool)    \
    EACH(vkDestroyDescriptorPool)  \
    EACH(vkCreateQueryPool)        \
    EACH(vkDestroyQueryPool)       \
    EACH(vkCmdResetQueryPool)      \
    EACH(vkCmdWriteTimestamp)      \
    EACH(vkGetQueryPoolResults)

enum { MAX_PENDING_PIPELINES = 64 };

typedef struct {
    vulkan_pipeline_t *pipeline;
    double work;
} pending_work_t;

typedef struct {
    vulkan_pacer_t pacer; /* first, so that the pacer points to this struct */
    const device_context_t *owner;
    SUBMISSION_FUNCTIONS(VULKAN_DECLARE)
    VkDescriptorPool descriptors;
    VkQueryPool timestamps; /* if the queue has them */
    double device_seconds;  /* of the submissions since submitter_begin() */
    status_t outcome;       /* of a submission in the middle of a call */

    /* What is recorded and not yet submitted. */
    pending_work_t pending[MAX_PENDING_PIPELINES];
    size_t pipeline_count, dispatch_count;
    double predicted_seconds;
} submitter_t;

/* A submitter that failed to open must still be closed. */
status_t submitter_open(const device_context_t *owner, submitter_t *out);
void submitter_close(submitter_t *submitter);

/* Recording may submit earlier work, even part of the same call. Finishing submits the rest, and
 * waits. `args` holds VkBuffer handles, and `op` may belong to any session on the owner's
 * device. */
status_t submitter_begin(submitter_t *submitter);
status_t submitter_record(submitter_t *submitter, const opscope_op *op, const opscope_args *args);
status_t submitter_finish(submitter_t *submitter);

#endif
