/* The one place where the runtime names its targets. */
#include "runtime/session.h"

#include <stdlib.h>

#include "config.h"
#include "runtime/failure.h"
#include "runtime/open_plans.h"

#ifdef WITH_VULKAN
#define VULKAN_EXECUTOR (&opscope_vulkan_executor)
#else
#define VULKAN_EXECUTOR NULL
#endif

static const struct {
    const char *name;
    const opscope_executor *executor;
} targets[] = {[OPSCOPE_CPU] = {"cpu", &opscope_cpu_executor},
               [OPSCOPE_CUDA] = {"cuda", &opscope_cuda_executor},
               [OPSCOPE_VULKAN] = {"vulkan", VULKAN_EXECUTOR}};

const char *opscope_target_name(uint64_t target) {
    return target < sizeof targets / sizeof *targets ? targets[target].name : NULL;
}

opscope_status opscope_session_open(const opscope_device *device, const char *driver,
                                    opscope_session *out) {
    *out = (opscope_session){.executor = targets[device->target].executor};
    if (!out->executor)
        return OPSCOPE_FAIL(OPSCOPE_UNSUPPORTED, "this libopscope was built without %s",
                            targets[device->target].name);
    return out->executor->open(device, driver, out);
}

void opscope_session_close(opscope_session *session) {
    if (session->state)
        session->executor->close(session);
    *session = (opscope_session){0};
}

opscope_status opscope_load_kernels(opscope_op *op) {
    op->kernels = NULL;
    OPSCOPE_TRY(opscope_size_plans(op));
    const opscope_executor *executor = op->session->executor;
    return executor->load_kernels ? executor->load_kernels(op) : OPSCOPE_OK;
}

void opscope_unload_kernels(opscope_op *op) {
    if (op->kernels)
        op->session->executor->unload_kernels(op);
    free(op->sized_plans);
    op->kernels = op->sized_plans = NULL;
}
