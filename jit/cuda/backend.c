/* The CUDA backend: NVRTC makes a cubin and PTX, which the runtime gives to the driver. */
#include "jit/backend.h"

#include <stdio.h>

#include "jit/cuda/cost.h"

static status identify_compiler(compiler_facts *out) {
    unsigned version;
    TRY(nvrtc_identify(&out->identity, &version));
    snprintf(out->driver, sizeof out->driver, "CUDA %u.%u", version / 1000, version % 1000 / 10);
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

typedef struct {
    buffer objects[MOST_PARTS];
    opscope_module modules[MOST_PARTS];
} loaded_units;

static void unload(void *handle) {
    loaded_units *units = handle;
    for (size_t i = 0; i < MOST_PARTS; i++)
        buffer_free(&units->objects[i]);
    free(units);
}

static status load(plan_outline *outline, const buffer objects[MOST_PARTS], void **handle) {
    loaded_units *units;
    TRY(ALLOCATE(units, 1));
    *handle = units;
    for (size_t i = 0; i < MOST_PARTS && objects[i].size; i++) {
        buffer_append(&units->objects[i], objects[i].data, objects[i].size);
        TRY(buffer_status(&units->objects[i]));
        units->modules[i] = cuda_object_module(&units->objects[i]);
    }
    for (size_t i = 0; i < outline->step_count; i++) {
        outline->steps[i].module = &units->modules[outline->units[i]];
        outline->steps[i].entry = outline->symbols[i];
    }
    return OK;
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

const backend cuda_backend = {identify_compiler, compile, load, unload, ship, estimate};
