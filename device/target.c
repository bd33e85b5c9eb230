/* Defines each target, and finds targets and architectures by name. */
#include "device/target.h"

#include <string.h>

#include "config.h"

const target_t cpu_target = {.name = "cpu",
                             .alias = "c",
                             .packer = &panel_packer,
                             .generator = &cpu_generator,
                             .platform = &cpu_platform,
                             .template_folder = "c/",
                             .io_type = OPSCOPE_F32,
                             .prefers_int8 = true};

const target_t cuda_target = {.name = "cuda",
                              .alias = "ptx",
                              .packer = &fragment_packer,
                              .generator = &cuda_generator,
                              .platform = &cuda_platform,
                              .template_folder = "cuda/",
                              .io_type = OPSCOPE_F16,
                              .common_architectures = {"sm_90", "sm_80"}};

#ifdef WITH_VULKAN
const target_t vulkan_target = {.name = "vulkan",
                                .alias = "spirv",
                                .packer = &strip_packer,
                                .generator = &vulkan_generator,
                                .platform = &vulkan_platform,
                                .template_folder = "glsl/",
                                .io_type = OPSCOPE_F32,
                                .common_architectures = {"dot", "core"}};
#endif

static const target_t *const built[] = {
    &cpu_target,
#ifdef WITH_CUDA
    &cuda_target,
#endif
#ifdef WITH_VULKAN
    &vulkan_target,
#endif
};

const target_t *target_at(size_t index) {
    return index < sizeof built / sizeof(const target_t *) ? built[index] : NULL;
}

status_t target_find(const char *name, const target_t **out) {
    short_name_t names = {0};
    for (size_t i = 0; target_at(i); i++) {
        *out = built[i];
        if (strcmp(name, built[i]->name) == 0 || strcmp(name, built[i]->alias) == 0)
            return OK;
        name_append(&names, i ? " or %s" : "%s", built[i]->name);
    }
    static const char *const known[] = {"cuda", "ptx", "vulkan", "spirv"};
    for (size_t i = 0; i < COUNT_OF(known); i++)
        if (strcmp(name, known[i]) == 0)
            return FAIL(UNAVAILABLE, "this build has no %s backend; use --target %s", name,
                        names.text);
    return FAIL(BAD_INPUT, "unknown target '%s'; use --target %s", name, names.text);
}

const architecture_t *target_architecture(const target_t *target, const char *name) {
    const architecture_t *match = NULL;
    for (const architecture_t *arch = target->generator->architectures; arch->name; arch++)
        if (strcmp(arch->name, name) == 0 && (!match || (arch->cpu && arch->cpu->family->is_host)))
            match = arch;
    return match;
}

status_t target_find_device(const target_t *target, size_t number, size_t threads, device_t *out) {
    const platform_t *platform = target->platform;
    const status_t outcome = platform->find_device(number, threads, out);
    /* A device that was picked by its number must be a real one. */
    if (outcome != UNAVAILABLE || number || !(platform->find_simulator || platform->may_be_absent))
        return outcome;
    *out = (device_t){0};
    return OK;
}
