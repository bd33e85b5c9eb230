/* Vulkan's functions, found at run time, and what kernels must know of a device. */
#ifndef RUNTIME_VULKAN_DRIVER_H
#define RUNTIME_VULKAN_DRIVER_H

#define VK_NO_PROTOTYPES
#include <stdbool.h>
#include <vulkan/vulkan_core.h>

#include "runtime/opscope.h"

/* What is needed of an extension that headers before 1.3.255 lack. */
#ifndef VK_KHR_cooperative_matrix
#define VK_KHR_COOPERATIVE_MATRIX_EXTENSION_NAME "VK_KHR_cooperative_matrix"
#define VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_COOPERATIVE_MATRIX_FEATURES_KHR 1000506000
#define VK_STRUCTURE_TYPE_COOPERATIVE_MATRIX_PROPERTIES_KHR 1000506001
enum {
    VK_COMPONENT_TYPE_FLOAT16_KHR = 0,
    VK_COMPONENT_TYPE_FLOAT32_KHR = 1,
    VK_COMPONENT_TYPE_SINT8_KHR = 3,
    VK_COMPONENT_TYPE_SINT32_KHR = 5,
    VK_SCOPE_SUBGROUP_KHR = 3
};
typedef struct {
    uint32_t sType;
    void *pNext;
    VkBool32 cooperativeMatrix, cooperativeMatrixRobustBufferAccess;
} VkPhysicalDeviceCooperativeMatrixFeaturesKHR;
typedef struct { /* NOLINT(clang-analyzer-optin.performance.Padding): the order is Vulkan's */
    uint32_t sType;
    void *pNext;
    uint32_t MSize, NSize, KSize, AType, BType, CType, ResultType;
    VkBool32 saturatingAccumulation;
    uint32_t scope;
} VkCooperativeMatrixPropertiesKHR;
typedef VkResult(VKAPI_PTR *PFN_vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR)(
    VkPhysicalDevice, uint32_t *, VkCooperativeMatrixPropertiesKHR *);
#endif

#define VULKAN_INSTANCE_FUNCTIONS(EACH)       \
    EACH(vkGetDeviceProcAddr)                 \
    EACH(vkGetPhysicalDeviceProperties2)      \
    EACH(vkGetPhysicalDeviceMemoryProperties) \
    EACH(vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR)

#define VULKAN_DEVICE_FUNCTIONS(EACH)   \
    EACH(vkCreateBuffer)                \
    EACH(vkDestroyBuffer)               \
    EACH(vkGetBufferMemoryRequirements) \
    EACH(vkAllocateMemory)              \
    EACH(vkFreeMemory)                  \
    EACH(vkBindBufferMemory)            \
    EACH(vkMapMemory)                   \
    EACH(vkCreateCommandPool)           \
    EACH(vkDestroyCommandPool)          \
    EACH(vkResetCommandPool)            \
    EACH(vkAllocateCommandBuffers)      \
    EACH(vkBeginCommandBuffer)          \
    EACH(vkEndCommandBuffer)            \
    EACH(vkQueueSubmit)                 \
    EACH(vkQueueWaitIdle)               \
    EACH(vkCreateDescriptorSetLayout)   \
    EACH(vkDestroyDescriptorSetLayout)  \
    EACH(vkCreatePipelineLayout)        \
    EACH(vkDestroyPipelineLayout)       \
    EACH(vkCreateShaderModule)          \
    EACH(vkDestroyShaderModule)         \
    EACH(vkCreateComputePipelines)      \
    EACH(vkDestroyPipeline)             \
    EACH(vkAllocateDescriptorSets)      \
    EACH(vkUpdateDescriptorSets)        \
    EACH(vkCmdBindDescriptorSets)       \
    EACH(vkCmdPushDescriptorSetKHR)     \
    EACH(vkCmdBindPipeline)             \
    EACH(vkCmdPushConstants)            \
    EACH(vkCmdDispatch)                 \
    EACH(vkCmdPipelineBarrier)          \
    EACH(vkCmdCopyBuffer)

#define VULKAN_DECLARE(name) PFN_##name name;

/* Those of an extension are NULL where it is absent. */
typedef struct {
    PFN_vkGetInstanceProcAddr vkGetInstanceProcAddr;
    VULKAN_INSTANCE_FUNCTIONS(VULKAN_DECLARE)
    VULKAN_DEVICE_FUNCTIONS(VULKAN_DECLARE)
} vulkan_driver_t;

/* Loads the loader, which then stays loaded. NULL takes the system's. */
opscope_status opscope_vulkan_load(const char *path, vulkan_driver_t *out);
opscope_status opscope_vulkan_use_instance(vulkan_driver_t *driver, VkInstance instance);
void opscope_vulkan_use_device(vulkan_driver_t *driver, VkDevice device);

/* Turns a result into a status. `action` completes "cannot ...". */
opscope_status opscope_vulkan_check(VkResult result, const char *action);

typedef struct {
    uint32_t m, n, k;
} matrix_shape_t;

typedef struct {
    VkPhysicalDeviceProperties core;
    VkPhysicalDeviceMemoryProperties memory;
    VkDeviceSize max_allocation_bytes;
    uint32_t subgroup_size;
    matrix_shape_t f16_shape, int8_shape;
    uint64_t features; /* those claimed, less any that its properties rule out */
} vulkan_properties_t;

/* `claimed` is OPSCOPE_VULKAN_ bits whose extensions the device is known to have. */
opscope_status opscope_vulkan_describe(const vulkan_driver_t *driver, VkPhysicalDevice device,
                                       uint64_t claimed, vulkan_properties_t *out);

#endif
