/* The targets of this build: cpu, cuda and vulkan. A target joins a weight packer, a kernel
 * generator and a platform (device.h). Its compiler (jit/backend.h) is kept apart, because
 * opscope-run has none. */
#ifndef DEVICE_TARGET_H
#define DEVICE_TARGET_H

#include "device/device.h"
#include "gen/generator.h"
#include "weights/layout/packer.h"

enum { TARGET_COUNT = OPSCOPE_VULKAN + 1 };

typedef struct {
    const char *name, *alias;
    const packer_t *packer;
    const generator_t *generator;
    const platform_t *platform;
    const char *template_folder;
    opscope_type io_type; /* the default */
    bool prefers_int8;    /* automatic activations are int8 for integer-valued formats */
    /* The default architectures where there is no device to ask. */
    const char *common_architectures[2];
} target_t;

extern const target_t cpu_target, cuda_target, vulkan_target;

/* NULL once `index` is past the last. */
const target_t *target_at(size_t index);

/* A target that exists but was not built is UNAVAILABLE. */
status_t target_find(const char *name, const target_t **out);

/* NULL if the target has no architecture of that name. If two CPU families have one, this is the
 * host's. */
const architecture_t *target_architecture(const target_t *target, const char *name);

/* Finds hardware. Where there is none and the target can do without, that is no failure: `out` is
 * left with no name, and failure_message() says why. */
status_t target_find_device(const target_t *target, size_t number, size_t threads, device_t *out);

#endif
