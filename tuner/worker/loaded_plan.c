/* Loads plans. */
#include "tuner/worker/loaded_plan.h"

status_t loaded_plan_create(const device_context_t *device_context, const backend_t *loader,
                            const library_plan_t *compiled, size_t n, size_t k,
                            loaded_plan_t *out) {
    if (device_context->device.is_emulated && loader->emulated)
        loader = loader->emulated;
    *out = (loaded_plan_t){.loader = loader, .descriptor = compiled->generated.descriptor};
    plan_descriptor_t *descriptor = &out->descriptor;
    for (size_t i = 0; i < descriptor->step_count; i++)
        out->steps[i] = &descriptor->steps[i];
    TRY(loader->load(descriptor, compiled->objects, &out->handle));
    out->plan = (opscope_plan){.arch = compiled->arch->name,
                               .target = compiled->target,
                               .io_type = descriptor->io_type,
                               .features = compiled->arch->features,
                               .row_multiple = descriptor->row_multiple,
                               .workspace_per_row = descriptor->workspace_per_row,
                               .step_count = descriptor->step_count,
                               .steps = out->steps,
                               .parts = descriptor->parts};
    out->only_plan = &out->plan;
    out->op = (opscope_op){.n = n,
                           .k = k,
                           .plans = &out->only_plan,
                           .plan_count = 1,
                           .inner_dim = descriptor->inner_dim};
    return device_load_kernels(device_context, &out->op);
}

void loaded_plan_free(loaded_plan_t *plan) {
    opscope_unload_kernels(&plan->op);
    if (plan->handle)
        plan->loader->unload(plan->handle);
    plan->handle = NULL;
}
