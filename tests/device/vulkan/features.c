/* Counts the features that a device is created with, by the linker's --wrap. */
#include <string.h>

#include "tests/device/vulkan/host.h"

__typeof__(opscope_vulkan_load) __real_opscope_vulkan_load;
static PFN_vkGetInstanceProcAddr real_find;
static PFN_vkCreateDevice real_create;
static size_t enabled;

static size_t booleans_in(const VkBaseInStructure *link) {
    switch ((uint32_t)link->sType) {
    case VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_INTEGER_DOT_PRODUCT_FEATURES_KHR:
        return 1;
    case VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_MEMORY_MODEL_FEATURES_KHR:
        return 3;
    default:
        return 2;
    }
}

static VkResult create(VkPhysicalDevice physical, const VkDeviceCreateInfo *requested,
                       const VkAllocationCallbacks *allocator, VkDevice *out) {
    assert_null(requested->pEnabledFeatures);
    enabled = 0;
    for (const VkBaseInStructure *link = requested->pNext; link; link = link->pNext)
        for (size_t i = 0; i < booleans_in(link); i++)
            enabled += ((const VkBool32 *)(link + 1))[i];
    return real_create(physical, requested, allocator, out);
}

static PFN_vkVoidFunction find(VkInstance instance, const char *name) {
    if (strcmp(name, "vkCreateDevice") != 0)
        return real_find(instance, name);
    real_create = (PFN_vkCreateDevice)real_find(instance, name);
    return (PFN_vkVoidFunction)create;
}

opscope_status __wrap_opscope_vulkan_load(const char *library, vulkan_driver_t *out) {
    const opscope_status outcome = __real_opscope_vulkan_load(library, out);
    real_find = out->vkGetInstanceProcAddr;
    out->vkGetInstanceProcAddr = find;
    return outcome;
}

/* The counts are of the table in docs/reference/vulkan.md. */
void only_documented_features_are_enabled(void **state) {
    static const struct {
        const char *arch;
        size_t features;
    } documented[] = {{"core", 0}, {"subgroup", 1}, {"dot", 2}, {"matrix", 6}, {"matrix_int8", 7}};
    const rig_t *full = *state;
    for (size_t i = 0; i < COUNT_OF(documented); i++) {
        const uint64_t needed = target_architecture(&vulkan_target, documented[i].arch)->features;
        if (needed & ~full->where.device.features)
            continue;
        SCOPED(rig_close) rig_t limited = {0};
        assert_ok(rig_open(&vulkan_target, &vulkan_backend, needed, &limited));
        assert_int_equal(enabled, documented[i].features);
    }
}
