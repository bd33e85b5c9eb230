/* Specializes a module for a few devices, and examines each result. */
#include "jit/vulkan/contract.h"

#include <string.h>

#include "jit/vulkan/shared_memory.h"
#include "jit/vulkan/spirv.h"
#include "runtime/vulkan_session.h"

/* The smallest subgroups and the largest matrices take the most shared memory. The runtime never
 * chooses an f16 matrix with K over 16. */
static const vulkan_specialization_t devices[] = {
    {.subgroup_size = 4, .f16_shape = {16, 16, 8}, .int8_shape = {16, 16, 32}},
    {.subgroup_size = 32, .f16_shape = {16, 8, 16}, .int8_shape = {16, 8, 16}},
    {.subgroup_size = 64, .f16_shape = {16, 16, 16}, .int8_shape = {16, 16, 16}},
    {.subgroup_size = 128, .f16_shape = {8, 16, 16}, .int8_shape = {8, 16, 32}}};

static status_t check_on(vulkan_specialization_t chosen, const opscope_step *step,
                         const buffer_t *module) {
    uint32_t values[sizeof chosen / sizeof(uint32_t)];
    chosen.threads = opscope_vulkan_threads(step, chosen.subgroup_size);
    memcpy(values, &chosen, sizeof values);
    SCOPED(buffer_free) buffer_t specialized = {0};
    size_t bytes;
    TRY(spirv_specialize(module, values, COUNT_OF(values), &specialized));
    TRY(spirv_shared_bytes(&specialized, &bytes));
    if (bytes > step->shared_bytes)
        return FAIL(CHECK_FAILED, "it has %zu bytes of shared memory, and its step declares %zu",
                    bytes, (size_t)step->shared_bytes);
    return OK;
}

status_t vulkan_check_contract(const opscope_step *step, const buffer_t *module) {
    /* A kernel that does not use subgroups is the same on every device. */
    const size_t count = step->flags & OPSCOPE_STEP_FILLS_SUBGROUPS ? COUNT_OF(devices) : 1;
    for (size_t i = 0; i < count; i++) {
        const status_t outcome = check_on(devices[i], step, module);
        if (outcome != OK && count > 1)
            return FAIL(outcome, "with subgroups of %u, %s", devices[i].subgroup_size,
                        failure_message());
        TRY(outcome);
    }
    return OK;
}
