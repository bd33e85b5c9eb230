/* The Vulkan backend. An object is a SPIR-V module, which the runtime gives to the driver. */
#include "jit/backend.h"

#include "jit/vulkan/contract.h"
#include "jit/vulkan/spirv.h"

static status_t identify_compiler(compiler_info_t *out) {
    const uint64_t matrices = OPSCOPE_VULKAN_F16_MATRICES | OPSCOPE_VULKAN_INT8_MATRICES;
    *out = (compiler_info_t){.driver = "Vulkan 1.1",
                             .missing_features = spirv_has_matrices() ? 0 : matrices,
                             .remedy = "configure with --with-vulkan=DIR, for glslang 13 or later"};
    spirv_identify(out);
    return OK;
}

static status_t compile(const generated_plan_t *plan, size_t unit, const architecture_t *arch,
                        buffer_t *object) {
    (void)arch;
    TRY(spirv_compile(buffer_text(&plan->sources[unit]), object));
    for (size_t i = 0; i < plan->descriptor.step_count; i++)
        if (plan->descriptor.units[i] == unit)
            TRY(vulkan_check_contract(&plan->descriptor.steps[i], object));
    return OK;
}

static opscope_module module_of(const buffer_t *object) {
    return (opscope_module){.binary = object->data, .binary_size = object->size, .text = ""};
}

static status_t load(plan_descriptor_t *descriptor, const buffer_t objects[MAX_UNITS],
                     void **handle) {
    return load_modules(descriptor, objects, module_of, handle);
}

static status_t make_artifact(const library_plan_t *plan, size_t unit, artifact_t *out) {
    const buffer_t *source = &plan->generated.sources[unit], *object = &plan->objects[unit];
    const opscope_module module = module_of(object);
    *out = (artifact_t){.sources = {{"comp", source->data}}, .object_extension = "spv"};
    return module_source(plan, unit, &module, &out->module_source);
}

const backend_t vulkan_backend = {.identify_compiler = identify_compiler,
                                  .compile = compile,
                                  .load = load,
                                  .unload = unload_modules,
                                  .make_artifact = make_artifact};
