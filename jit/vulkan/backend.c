/* The Vulkan backend. An object is a SPIR-V module, which the runtime gives to the driver. */
#include "jit/backend.h"

#include "jit/vulkan/contract.h"
#include "jit/vulkan/spirv.h"

static status identify_compiler(compiler_facts *out) {
    const uint64_t matrices = OPSCOPE_VULKAN_F16_MATRICES | OPSCOPE_VULKAN_INT8_MATRICES;
    *out = (compiler_facts){.driver = "Vulkan 1.1",
                            .missing_features = spirv_has_matrices() ? 0 : matrices,
                            .remedy = "configure with --with-vulkan=DIR, for glslang 13 or later"};
    spirv_identify(out);
    return OK;
}

static status compile(const draft *plan, size_t unit, const architecture *arch, buffer *object) {
    (void)arch;
    TRY(spirv_compile(buffer_text(&plan->sources[unit]), object));
    for (size_t i = 0; i < plan->outline.step_count; i++)
        if (plan->outline.units[i] == unit)
            TRY(vulkan_check_contract(&plan->outline.steps[i], object));
    return OK;
}

static opscope_module module_of(const buffer *object) {
    return (opscope_module){.binary = object->data, .binary_size = object->size, .text = ""};
}

static status load(plan_outline *outline, const buffer objects[MOST_UNITS], void **handle) {
    return load_modules(outline, objects, module_of, handle);
}

static status ship(const library_plan *plan, size_t unit, shipment *out) {
    const buffer *source = &plan->draft.sources[unit], *object = &plan->objects[unit];
    const opscope_module module = module_of(object);
    *out = (shipment){.sources = {{"comp", source->data}}, .object_extension = "spv"};
    return module_source(plan, unit, &module, &out->module_source);
}

const backend vulkan_backend = {.identify_compiler = identify_compiler,
                                .compile = compile,
                                .load = load,
                                .unload = unload_modules,
                                .ship = ship};
