/* A compiled plan, loaded into this process as an operation that the runtime can call. */
#ifndef TUNER_WORKER_LOADED_PLAN_H
#define TUNER_WORKER_LOADED_PLAN_H

#include "device/device.h"
#include "jit/backend.h"

/* It points into itself, so it must not be moved. */
typedef struct {
    const backend_t *loader;
    void *handle;
    plan_descriptor_t descriptor;
    const opscope_step *steps[MAX_STEPS];
    opscope_plan plan;
    const opscope_plan *only_plan;
    opscope_op op; /* the caller sets its weights */
} loaded_plan_t;

/* Needs only the plan's architecture, descriptor and objects. A plan that failed to load must still
 * be freed. */
status_t loaded_plan_create(const device_context_t *device_context, const backend_t *loader,
                            const library_plan_t *compiled, size_t n, size_t k, loaded_plan_t *out);
void loaded_plan_free(loaded_plan_t *plan);

#endif
