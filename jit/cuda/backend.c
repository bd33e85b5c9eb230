/* The CUDA backend: NVRTC makes a cubin and PTX, which the runtime gives to the driver. */
#include "jit/backend.h"

#include <stdio.h>

#include "jit/cuda/object.h"

static status_t identify_compiler(compiler_info_t *out) {
    unsigned version;
    TRY(nvrtc_identify(&out->identity, &version));
    snprintf(out->driver, sizeof out->driver, "CUDA %u.%u", version / 1000, version % 1000 / 10);
    snprintf(out->version, sizeof out->version, "NVRTC of %s", out->driver);
    return OK;
}

static status_t compile(const generated_plan_t *plan, size_t unit, const architecture_t *arch,
                        buffer_t *object) {
    SCOPED(nvrtc_output_free) nvrtc_output_t compiled = {0};
    TRY(nvrtc_compile(buffer_text(&plan->sources[unit]), arch->compiler_flags, &compiled));
    TRY(cuda_object_write(&compiled, object));
    kernel_resources_t unused;
    for (size_t i = 0; i < plan->descriptor.step_count; i++)
        if (plan->descriptor.units[i] == unit)
            TRY(cuda_object_resources(object, plan->descriptor.symbols[i], &unused));
    return OK;
}

static status_t load(plan_descriptor_t *descriptor, const buffer_t objects[MAX_UNITS],
                     void **handle) {
    return load_modules(descriptor, objects, cuda_object_module, handle);
}

static status_t make_artifact(const library_plan_t *plan, size_t unit, artifact_t *out) {
    const opscope_module module = cuda_object_module(&plan->objects[unit]);
    *out = (artifact_t){
        .sources = {{"cu", buffer_text(&plan->generated.sources[unit])}, {"ptx", module.text}}};
    return module_source(plan, unit, &module, &out->module_source);
}

const backend_t cuda_backend = {.identify_compiler = identify_compiler,
                                .compile = compile,
                                .is_valid_object = cuda_object_is_valid,
                                .load = load,
                                .unload = unload_modules,
                                .make_artifact = make_artifact};
