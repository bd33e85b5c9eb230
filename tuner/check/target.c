/* Joins each target's parts. */
#include "tuner/check/target.h"

#include <string.h>

#include "config.h"

const target cpu_target = {.name = "cpu",
                           .alias = "c",
                           .packer = &panel_packer,
                           .generator = &cpu_generator,
                           .platform = &cpu_platform,
                           .template_folder = "c/",
                           .io_type = OPSCOPE_F32,
                           .prefers_int8 = true};

const target cuda_target = {.name = "cuda",
                            .alias = "ptx",
                            .packer = &fragment_packer,
                            .generator = &cuda_generator,
                            .platform = &cuda_platform,
                            .template_folder = "cuda/",
                            .io_type = OPSCOPE_F16,
                            .common_architectures = {"sm_90", "sm_80"}};

static const target *const built[] = {
    &cpu_target,
#ifdef WITH_CUDA
    &cuda_target,
#endif
};

status target_find(const char *name, const target **found) {
    short_name names = {0};
    for (size_t i = 0; i < sizeof built / sizeof(const target *); i++) {
        *found = built[i];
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

const architecture *target_architecture(const target *subject, const char *name) {
    for (const architecture *arch = subject->generator->architectures; arch->name; arch++)
        if (strcmp(arch->name, name) == 0)
            return arch;
    return NULL;
}

status target_find_device(const target *subject, size_t number, size_t threads, device *out) {
    const status outcome = subject->platform->find_device(number, threads, out);
    /* Whoever picks a device by its number means a real one. */
    if (outcome != UNAVAILABLE || number || !subject->platform->find_simulator)
        return outcome;
    *out = (device){0};
    return OK;
}
