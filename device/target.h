/* The targets that this build has: all that each provides but its compiler, which opscope-run does
 * without. */
#ifndef DEVICE_TARGET_H
#define DEVICE_TARGET_H

#include "device/machine.h"
#include "gen/generator.h"
#include "weights/layout/packer.h"

enum { TARGET_COUNT = OPSCOPE_VULKAN + 1 };

typedef struct {
    const char *name, *alias;
    const packer *packer;
    const generator *generator;
    const platform *platform;
    const char *template_folder;
    opscope_type io_type; /* the default */
    bool prefers_int8;    /* what automatic activations are for integer-valued formats */
    /* The default architectures where there is no device to ask. */
    const char *common_architectures[2];
} target;

extern const target cpu_target, cuda_target, vulkan_target;

/* NULL once `index` is past the last. */
const target *target_at(size_t index);

/* One that is known but not built is UNAVAILABLE. */
status target_find(const char *name, const target **found);

/* NULL if the target has none of that name. Of two, it is the one of the host's family. */
const architecture *target_architecture(const target *subject, const char *name);

/* Finds hardware. Where there is none and the target can do without, that is no failure: `out` is
 * left with no name, and failure_message() says why. */
status target_find_device(const target *subject, size_t number, size_t threads, device *out);

#endif
