/* Submits a machine's calls in parts that are each short. A driver resets a GPU whose submission
 * runs too long, on amdgpu and Windows after 2 s, and other programs' work is lost with it. */
#ifndef DEVICE_VULKAN_SUBMISSIONS_H
#define DEVICE_VULKAN_SUBMISSIONS_H

#include "device/machine.h"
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
    vulkan_pipeline *pipeline;
    double work;
} pending_work;

typedef struct {
    vulkan_pacer pacer; /* first, so that a pointer to it leads here */
    const machine *owner;
    SUBMISSION_FUNCTIONS(VULKAN_DECLARE)
    VkDescriptorPool descriptors;
    VkQueryPool timestamps; /* if the queue has them */
    double device_seconds;  /* of the submissions since submitter_begin() */
    status outcome;         /* of a submission in the middle of a call */

    /* What is recorded and not yet submitted. */
    pending_work pending[MAX_PENDING_PIPELINES];
    size_t pipeline_count, dispatch_count;
    double predicted_seconds;
} submitter;

/* One that failed to open must still be closed. */
status submitter_open(const machine *owner, submitter *out);
void submitter_close(submitter *self);

/* Recording may submit what came before, even part of the same call. Finishing submits the rest,
 * and waits. `args` has handles, and `op` may belong to any session on the machine's device. */
status submitter_begin(submitter *self);
status submitter_record(submitter *self, const opscope_op *op, const opscope_args *args);
status submitter_finish(submitter *self);

#endif
