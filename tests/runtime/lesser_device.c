/* Makes the device seem to examples/vulkan.c, by the linker's --wrap, to lack every optional
 * feature. If $LACKS is "extensions", it lacks their extensions too. */
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <vulkan/vulkan.h>

__typeof__(vkEnumerateDeviceExtensionProperties) __real_vkEnumerateDeviceExtensionProperties;
__typeof__(vkCreateDevice) __real_vkCreateDevice;

static bool lacks_extensions(void) {
    const char *setting = getenv("LACKS");
    return setting && strcmp(setting, "extensions") == 0;
}

/* The booleans of the two structs that the example knows. */
static size_t find_features(VkBaseOutStructure *link, VkBool32 **features) {
    *features = (VkBool32 *)(link + 1);
    return link->sType == VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_SIZE_CONTROL_FEATURES_EXT ? 2
                                                                                               : 1;
}

VkResult __wrap_vkEnumerateDeviceExtensionProperties(VkPhysicalDevice physical, const char *layer,
                                                     uint32_t *count, VkExtensionProperties *out) {
    const VkResult result =
        __real_vkEnumerateDeviceExtensionProperties(physical, layer, count, out);
    if (lacks_extensions())
        *count = 0;
    return result;
}

void __wrap_vkGetPhysicalDeviceFeatures2(VkPhysicalDevice physical,
                                         VkPhysicalDeviceFeatures2 *out) {
    for (VkBaseOutStructure *link = out->pNext; link; link = link->pNext) {
        VkBool32 *features;
        for (size_t i = find_features(link, &features); i > 0; i--)
            features[i - 1] = VK_FALSE;
    }
}

VkResult __wrap_vkCreateDevice(VkPhysicalDevice physical, const VkDeviceCreateInfo *requested,
                               const VkAllocationCallbacks *allocator, VkDevice *out) {
    if (lacks_extensions() && requested->enabledExtensionCount)
        return VK_ERROR_EXTENSION_NOT_PRESENT;
    for (VkBaseOutStructure *link = (void *)requested->pNext; link; link = link->pNext) {
        VkBool32 *features;
        for (size_t i = find_features(link, &features); i > 0; i--)
            if (features[i - 1])
                return VK_ERROR_FEATURE_NOT_PRESENT;
    }
    return __real_vkCreateDevice(physical, requested, allocator, out);
}
