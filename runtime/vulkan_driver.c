/* Loads Vulkan, and asks it about devices. */
#include "runtime/vulkan_driver.h"

#include <dlfcn.h>

#include "runtime/failure.h"

enum { MAX_SHAPES = 128 };

opscope_status opscope_vulkan_load(const char *path, vulkan_driver_t *out) {
    void *library = dlopen(path ? path : "libvulkan.so.1", RTLD_NOW | RTLD_LOCAL);
    *out = (vulkan_driver_t){
        .vkGetInstanceProcAddr =
            library ? (PFN_vkGetInstanceProcAddr)dlsym(library, "vkGetInstanceProcAddr") : NULL};
    if (!out->vkGetInstanceProcAddr)
        return OPSCOPE_FAIL(OPSCOPE_UNSUPPORTED, "there is no Vulkan loader (%s)", dlerror());
    return OPSCOPE_OK;
}

opscope_status opscope_vulkan_use_instance(vulkan_driver_t *driver, VkInstance instance) {
#define FIND(name) driver->name = (PFN_##name)driver->vkGetInstanceProcAddr(instance, #name);
    VULKAN_INSTANCE_FUNCTIONS(FIND)
#undef FIND
    if (!driver->vkGetPhysicalDeviceProperties2)
        return OPSCOPE_FAIL(OPSCOPE_UNSUPPORTED, "the VkInstance must be of Vulkan 1.1 or later");
    return OPSCOPE_OK;
}

void opscope_vulkan_use_device(vulkan_driver_t *driver, VkDevice device) {
#define FIND(name) driver->name = (PFN_##name)driver->vkGetDeviceProcAddr(device, #name);
    VULKAN_DEVICE_FUNCTIONS(FIND)
#undef FIND
}

static const char *result_name(VkResult result) {
    switch (result) {
    case VK_ERROR_OUT_OF_HOST_MEMORY:
        return "out of host memory";
    case VK_ERROR_OUT_OF_DEVICE_MEMORY:
        return "out of device memory";
    case VK_ERROR_DEVICE_LOST:
        return "the device was lost";
    case VK_ERROR_INCOMPATIBLE_DRIVER:
        return "no driver was found";
    case VK_ERROR_OUT_OF_POOL_MEMORY:
    case VK_ERROR_FRAGMENTED_POOL:
        return "the descriptor pool is used up";
    default:
        return "the driver refused";
    }
}

opscope_status opscope_vulkan_check(VkResult result, const char *action) {
    if (result == VK_SUCCESS)
        return OPSCOPE_OK;
    return OPSCOPE_FAIL(OPSCOPE_SYSTEM_ERROR, "cannot %s: %s (VkResult %d)", action,
                        result_name(result), (int)result);
}

static bool is_usable_dimension(uint32_t dimension, uint32_t largest) {
    return dimension >= 8 && largest % dimension == 0;
}

/* The largest cooperative matrix shape that divides the kernels' tiles; zeros if there is none. */
static matrix_shape_t best_shape(const VkCooperativeMatrixPropertiesKHR *listed, uint32_t count,
                                 uint32_t operand, uint32_t sum, uint32_t max_k) {
    matrix_shape_t best = {0};
    for (const VkCooperativeMatrixPropertiesKHR *shape = listed; shape < listed + count; shape++)
        if (shape->AType == operand && shape->BType == operand && shape->CType == sum &&
            shape->ResultType == sum && !shape->saturatingAccumulation &&
            shape->scope == VK_SCOPE_SUBGROUP_KHR && is_usable_dimension(shape->MSize, 16) &&
            is_usable_dimension(shape->NSize, 16) && is_usable_dimension(shape->KSize, max_k) &&
            shape->MSize * shape->NSize * shape->KSize > best.m * best.n * best.k)
            best = (matrix_shape_t){shape->MSize, shape->NSize, shape->KSize};
    return best;
}

static void find_shapes(const vulkan_driver_t *driver, VkPhysicalDevice device,
                        vulkan_properties_t *out) {
    VkCooperativeMatrixPropertiesKHR listed[MAX_SHAPES];
    uint32_t count = MAX_SHAPES;
    for (size_t i = 0; i < count; i++)
        listed[i] = (VkCooperativeMatrixPropertiesKHR){
            .sType = VK_STRUCTURE_TYPE_COOPERATIVE_MATRIX_PROPERTIES_KHR};
    if (!driver->vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR ||
        driver->vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR(device, &count, listed) < 0)
        return;
    out->f16_shape =
        best_shape(listed, count, VK_COMPONENT_TYPE_FLOAT16_KHR, VK_COMPONENT_TYPE_FLOAT32_KHR, 16);
    out->int8_shape =
        best_shape(listed, count, VK_COMPONENT_TYPE_SINT8_KHR, VK_COMPONENT_TYPE_SINT32_KHR, 32);
}

opscope_status opscope_vulkan_describe(const vulkan_driver_t *driver, VkPhysicalDevice device,
                                       uint64_t claimed, vulkan_properties_t *out) {
    VkPhysicalDeviceMaintenance3Properties sizes = {
        .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MAINTENANCE_3_PROPERTIES};
    VkPhysicalDeviceSubgroupProperties subgroups = {
        .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_PROPERTIES, .pNext = &sizes};
    VkPhysicalDeviceProperties2 all = {.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2,
                                       .pNext = &subgroups};
    driver->vkGetPhysicalDeviceProperties2(device, &all);
    *out = (vulkan_properties_t){.core = all.properties,
                                 .max_allocation_bytes = sizes.maxMemoryAllocationSize,
                                 .subgroup_size = subgroups.subgroupSize,
                                 .features = claimed};
    if (all.properties.apiVersion < VK_API_VERSION_1_1)
        return OPSCOPE_FAIL(OPSCOPE_UNSUPPORTED, "%s has only Vulkan 1.0, and 1.1 is needed",
                            all.properties.deviceName);
    driver->vkGetPhysicalDeviceMemoryProperties(device, &out->memory);
    if (claimed & (OPSCOPE_VULKAN_F16_MATRICES | OPSCOPE_VULKAN_INT8_MATRICES))
        find_shapes(driver, device, out);
    if (!(subgroups.supportedOperations & VK_SUBGROUP_FEATURE_SHUFFLE_BIT))
        out->features &= ~(uint64_t)OPSCOPE_VULKAN_SUBGROUPS;
    if (!out->f16_shape.k)
        out->features &= ~(uint64_t)OPSCOPE_VULKAN_F16_MATRICES;
    if (!out->int8_shape.k)
        out->features &= ~(uint64_t)OPSCOPE_VULKAN_INT8_MATRICES;
    return OPSCOPE_OK;
}
