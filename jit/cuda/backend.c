/* The CUDA backend: NVRTC makes a cubin and PTX, which the runtime gives to the driver. */
#include "jit/backend.h"

#include <stdio.h>

#include "jit/cuda/cost.h"

static status identify_compiler(compiler_facts *out) {
    unsigned version;
    TRY(nvrtc_identify(&out->identity, &version));
    snprintf(out->driver, sizeof out->driver, "CUDA %u.%u", version / 1000, version % 1000 / 10);
    snprintf(out->version, sizeof out->version, "NVRTC of %s", out->driver);
    return OK;
}

static status compile(const draft *plan, size_t unit, const architecture *arch, buffer *object) {
    SCOPED(nvrtc_output_free) nvrtc_output compiled = {0};
    TRY(nvrtc_compile(buffer_text(&plan->sources[unit]), arch->compiler_flags, &compiled));
    TRY(cuda_object_write(&compiled, object));
    kernel_resources unused;
    for (size_t i = 0; i < plan->outline.step_count; i++)
        if (plan->outline.units[i] == unit)
            TRY(cuda_object_resources(object, plan->outline.symbols[i], &unused));
    return OK;
}

static status load(plan_outline *outline, const buffer objects[MOST_UNITS], void **handle) {
    return load_modules(outline, objects, cuda_object_module, handle);
}

static status ship(const library_plan *plan, size_t unit, shipment *out) {
    const opscope_module module = cuda_object_module(&plan->objects[unit]);
    *out = (shipment){
        .sources = {{"cu", buffer_text(&plan->draft.sources[unit])}, {"ptx", module.text}}};
    return module_source(plan, unit, &module, &out->module_source);
}

static status estimate(const machine *simulator, const opscope_op *op, const library_plan *plan,
                       size_t m, double *seconds) {
    enum { BLOCKS_OF_EACH_STEP = 2 };
    plan_profile profile;
    TRY(profile_plan(simulator, op, plan, m, BLOCKS_OF_EACH_STEP, &profile));
    *seconds = estimate_plan(&profile, plan->arch->gpu);
    return OK;
}

const backend cuda_backend = {.identify_compiler = identify_compiler,
                              .compile = compile,
                              .is_whole = cuda_object_is_whole,
                              .load = load,
                              .unload = unload_modules,
                              .ship = ship,
                              .estimate = estimate};
