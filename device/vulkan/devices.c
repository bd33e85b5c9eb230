/* Instances, physical devices and their features. Only Vulkan 1.1 and its extensions are used,
 * which later drivers still offer. */
#include "device/vulkan/devices.h"

#include <stdio.h>
#include <string.h>

#include "runtime/cpu.h"
#include "runtime/vulkan_driver.h"

enum { MAX_DEVICES = 32, MAX_FAMILIES = 16, MAX_EXTENSIONS = 8 };
enum { ANY_MATRICES = OPSCOPE_VULKAN_F16_MATRICES | OPSCOPE_VULKAN_INT8_MATRICES };

#define SOFTWARE_SUFFIX ", software rendering"
#define EMULATOR_SUFFIX ", as an emulator"

#define SETUP_FUNCTIONS(EACH)                      \
    EACH(vkDestroyInstance)                        \
    EACH(vkEnumeratePhysicalDevices)               \
    EACH(vkGetPhysicalDeviceProperties)            \
    EACH(vkGetPhysicalDeviceFeatures2)             \
    EACH(vkGetPhysicalDeviceQueueFamilyProperties) \
    EACH(vkEnumerateDeviceExtensionProperties)     \
    EACH(vkCreateDevice)                           \
    EACH(vkGetDeviceQueue)                         \
    EACH(vkDestroyDevice)

typedef struct {
    opscope_vulkan_context context; /* first, so that native_context points to this struct */
    vulkan_driver_t driver;
    SETUP_FUNCTIONS(VULKAN_DECLARE)
    unsigned timestamp_bits;
} connection_t;

static void connection_close(connection_t *connection) {
    if (connection->context.device)
        connection->vkDestroyDevice(connection->context.device, NULL);
    if (connection->context.instance)
        connection->vkDestroyInstance(connection->context.instance, NULL);
}

static status_t create_instance(connection_t *connection) {
    TRY(status_from_runtime(opscope_vulkan_load(NULL, &connection->driver)));
    const PFN_vkGetInstanceProcAddr find = connection->driver.vkGetInstanceProcAddr;
    const VkApplicationInfo application = {.sType = VK_STRUCTURE_TYPE_APPLICATION_INFO,
                                           .pApplicationName = "opscope",
                                           .apiVersion = VK_API_VERSION_1_1};
    const VkInstanceCreateInfo create_info = {.sType = VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO,
                                              .pApplicationInfo = &application};
    VkInstance instance;
    const VkResult result =
        ((PFN_vkCreateInstance)find(NULL, "vkCreateInstance"))(&create_info, NULL, &instance);
    if (opscope_vulkan_check(result, "start Vulkan") != OPSCOPE_OK)
        return FAIL(UNAVAILABLE, "%s", opscope_last_error());
    connection->context =
        (opscope_vulkan_context){sizeof connection->context, .instance = instance};
#define FIND(name) connection->name = (PFN_##name)find(instance, #name);
    SETUP_FUNCTIONS(FIND)
#undef FIND
    return status_from_runtime(opscope_vulkan_use_instance(&connection->driver, instance));
}

static status_t choose_physical_device(connection_t *connection, size_t number) {
    static const VkPhysicalDeviceType order[] = {
        VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU, VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU,
        VK_PHYSICAL_DEVICE_TYPE_VIRTUAL_GPU, VK_PHYSICAL_DEVICE_TYPE_OTHER,
        VK_PHYSICAL_DEVICE_TYPE_CPU};
    VkPhysicalDevice all[MAX_DEVICES];
    uint32_t count = MAX_DEVICES;
    if (connection->vkEnumeratePhysicalDevices(connection->context.instance, &count, all) < 0)
        count = 0;
    size_t usable = 0;
    for (size_t i = 0; i < COUNT_OF(order) * count; i++) {
        VkPhysicalDeviceProperties properties;
        connection->vkGetPhysicalDeviceProperties(all[i % count], &properties);
        if (properties.deviceType == order[i / count] &&
            properties.apiVersion >= VK_API_VERSION_1_1 && usable++ == number)
            connection->context.physical_device = all[i % count];
    }
    if (!usable)
        return FAIL(UNAVAILABLE, "there is no device with Vulkan 1.1");
    if (number >= usable)
        return FAIL(UNAVAILABLE, "there is no Vulkan device %zu; the last is number %zu", number,
                    usable - 1);
    return OK;
}

/* Some extensions, and the chain of their feature structs. It points into itself. */
typedef struct {
    VkPhysicalDeviceSubgroupSizeControlFeaturesEXT subgroups;
    VkPhysicalDeviceShaderIntegerDotProductFeaturesKHR dot;
    VkPhysicalDeviceCooperativeMatrixFeaturesKHR matrices;
    VkPhysicalDeviceVulkanMemoryModelFeaturesKHR memory_model;
    VkPhysicalDeviceShaderFloat16Int8FeaturesKHR small_types;
    void *chain;
    uint32_t count;
    const char *names[MAX_EXTENSIONS];
} extension_set_t;

static const struct {
    uint64_t serves; /* these OPSCOPE_VULKAN_ bits */
    const char *name;
    uint32_t type; /* of its struct, if it has one */
    size_t offset;
} extensions[] = {{OPSCOPE_VULKAN_SUBGROUPS, VK_EXT_SUBGROUP_SIZE_CONTROL_EXTENSION_NAME,
                   VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_SIZE_CONTROL_FEATURES_EXT,
                   offsetof(extension_set_t, subgroups)},
                  {OPSCOPE_VULKAN_DOT, VK_KHR_SHADER_INTEGER_DOT_PRODUCT_EXTENSION_NAME,
                   VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_INTEGER_DOT_PRODUCT_FEATURES_KHR,
                   offsetof(extension_set_t, dot)},
                  {ANY_MATRICES, VK_KHR_COOPERATIVE_MATRIX_EXTENSION_NAME,
                   VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_COOPERATIVE_MATRIX_FEATURES_KHR,
                   offsetof(extension_set_t, matrices)},
                  {ANY_MATRICES, VK_KHR_VULKAN_MEMORY_MODEL_EXTENSION_NAME,
                   VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_MEMORY_MODEL_FEATURES_KHR,
                   offsetof(extension_set_t, memory_model)},
                  {ANY_MATRICES, VK_KHR_SHADER_FLOAT16_INT8_EXTENSION_NAME,
                   VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_FLOAT16_INT8_FEATURES_KHR,
                   offsetof(extension_set_t, small_types)},
                  {OPSCOPE_VULKAN_PUSH_DESCRIPTORS, VK_KHR_PUSH_DESCRIPTOR_EXTENSION_NAME, 0, 0}};

/* Chains the structs of the extensions that these features need, with everything switched off. */
static void chain_extensions(uint64_t features, extension_set_t *out) {
    *out = (extension_set_t){0};
    for (size_t i = 0; i < COUNT_OF(extensions); i++) {
        if (!(extensions[i].serves & features))
            continue;
        out->names[out->count++] = extensions[i].name;
        if (!extensions[i].type)
            continue;
        const VkBaseOutStructure link = {(VkStructureType)extensions[i].type, out->chain};
        out->chain = memcpy((char *)out + extensions[i].offset, &link, sizeof link);
    }
}

static void query_features(const connection_t *connection, uint64_t features,
                           extension_set_t *out) {
    chain_extensions(features, out);
    VkPhysicalDeviceFeatures2 all = {.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2,
                                     .pNext = out->chain};
    connection->vkGetPhysicalDeviceFeatures2(connection->context.physical_device, &all);
}

/* Enables only what callers are told to enable, so a kernel that needs more fails here first. A
 * struct that is not in the chain has no effect. */
static void enable_features(uint64_t features, extension_set_t *out) {
    chain_extensions(features, out);
    out->subgroups.computeFullSubgroups = VK_TRUE;
    out->dot.shaderIntegerDotProduct = VK_TRUE;
    out->matrices.cooperativeMatrix = VK_TRUE;
    out->memory_model.vulkanMemoryModel = VK_TRUE;
    /* With the memory model on, the atomics of every kernel need this, matrices or not. */
    out->memory_model.vulkanMemoryModelDeviceScope = VK_TRUE;
    out->small_types.shaderFloat16 = VK_TRUE;
    out->small_types.shaderInt8 = (features & OPSCOPE_VULKAN_INT8_MATRICES) != 0;
}

static status_t find_features(const connection_t *connection, uint64_t *features) {
    VkPhysicalDevice physical = connection->context.physical_device;
    uint32_t count = 0;
    AUTO_FREE VkExtensionProperties *listed = NULL;
    connection->vkEnumerateDeviceExtensionProperties(physical, NULL, &count, NULL);
    TRY(ALLOCATE(listed, count));
    connection->vkEnumerateDeviceExtensionProperties(physical, NULL, &count, listed);
    uint64_t known = 0, missing = 0;
    for (size_t i = 0; i < COUNT_OF(extensions); i++) {
        size_t j = 0;
        while (j < count && strcmp(listed[j].extensionName, extensions[i].name) != 0)
            j++;
        known |= extensions[i].serves;
        missing |= j == count ? extensions[i].serves : 0;
    }
    extension_set_t supported;
    query_features(connection, known & ~missing, &supported);
    if (!supported.subgroups.computeFullSubgroups)
        missing |= OPSCOPE_VULKAN_SUBGROUPS;
    if (!supported.dot.shaderIntegerDotProduct)
        missing |= OPSCOPE_VULKAN_DOT;
    if (!supported.matrices.cooperativeMatrix || !supported.memory_model.vulkanMemoryModel ||
        !supported.memory_model.vulkanMemoryModelDeviceScope ||
        !supported.small_types.shaderFloat16)
        missing |= ANY_MATRICES;
    if (!supported.small_types.shaderInt8)
        missing |= OPSCOPE_VULKAN_INT8_MATRICES;
    *features = known & ~missing;
    return OK;
}

status_t vulkan_find_device(size_t number, size_t threads, device_t *out) {
    (void)threads;
    SCOPED(connection_close) connection_t connection = {0};
    uint64_t features;
    vulkan_properties_t properties;
    TRY(create_instance(&connection));
    TRY(choose_physical_device(&connection, number));
    TRY(find_features(&connection, &features));
    TRY(status_from_runtime(opscope_vulkan_describe(
        &connection.driver, connection.context.physical_device, features, &properties)));
    const bool is_software = properties.core.deviceType == VK_PHYSICAL_DEVICE_TYPE_CPU;
    /* Vulkan does not report the cache size, so a large one is assumed. A software driver is too
     * slow for memory to matter. */
    *out = (device_t){.features = properties.features,
                      .cache_bytes = is_software ? 1 : (size_t)96 << 20,
                      .shared_bytes = properties.core.limits.maxComputeSharedMemorySize,
                      .number = number,
                      .multiprocessors = is_software ? opscope_cpu_count() : 0,
                      .driver_version = properties.core.driverVersion,
                      .is_software = is_software,
                      .timeout_seconds = 60,
                      .slowest_rate = is_software ? 1e7 : 1e9};
    snprintf(out->name, sizeof out->name, "%.100s%s", properties.core.deviceName,
             is_software ? SOFTWARE_SUFFIX : "");
    return OK;
}

status_t vulkan_find_software(uint64_t features, device_t *out) {
    for (size_t number = 0; vulkan_find_device(number, 0, out) == OK; number++) {
        if (!out->is_software || !has_every_feature(out, features))
            continue;
        out->is_emulated = true;
        out->multiprocessors = 0; /* the kernels are chosen for a GPU */
        /* Searches are cached by device name. Those for which this driver only verified must stay
         * apart from those that it timed. */
        memcpy(out->name + strlen(out->name) - strlen(SOFTWARE_SUFFIX), EMULATOR_SUFFIX,
               sizeof EMULATOR_SUFFIX);
        return OK;
    }
    return FAIL(UNAVAILABLE, "no software driver has their features (Mesa's lavapipe is one: apt "
                             "install mesa-vulkan-drivers)");
}

/* Prefers a compute-only queue: work on a graphics queue stalls the desktop, and drivers allow it
 * less time. */
static unsigned queue_rank(const VkQueueFamilyProperties *family) {
    if (!(family->queueFlags & VK_QUEUE_COMPUTE_BIT))
        return 0;
    return (family->queueFlags & VK_QUEUE_GRAPHICS_BIT ? 1u : 3u) +
           (family->timestampValidBits > 0);
}

static status_t choose_queue_family(connection_t *connection) {
    VkQueueFamilyProperties families[MAX_FAMILIES] = {0};
    uint32_t count = MAX_FAMILIES, best = 0;
    connection->vkGetPhysicalDeviceQueueFamilyProperties(connection->context.physical_device,
                                                         &count, families);
    for (uint32_t i = 1; i < count; i++)
        if (queue_rank(&families[i]) > queue_rank(&families[best]))
            best = i;
    if (!queue_rank(&families[best]))
        return FAIL(UNAVAILABLE, "the Vulkan device has no queue that computes");
    connection->context.queue_family = best;
    connection->timestamp_bits = families[best].timestampValidBits;
    return OK;
}

static status_t create_device(connection_t *connection, uint64_t features) {
    opscope_vulkan_context *context = &connection->context;
    extension_set_t enabled;
    enable_features(features, &enabled);
    const VkDeviceQueueCreateInfo one_queue = {.sType = VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO,
                                               .queueFamilyIndex = (uint32_t)context->queue_family,
                                               .queueCount = 1,
                                               .pQueuePriorities = &(float){1}};
    const VkDeviceCreateInfo create_info = {.sType = VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO,
                                            .pNext = enabled.chain,
                                            .queueCreateInfoCount = 1,
                                            .pQueueCreateInfos = &one_queue,
                                            .enabledExtensionCount = enabled.count,
                                            .ppEnabledExtensionNames = enabled.names};
    VkDevice created;
    VkQueue queue;
    TRY(status_from_runtime(opscope_vulkan_check(
        connection->vkCreateDevice(context->physical_device, &create_info, NULL, &created),
        "create a Vulkan device")));
    connection->vkGetDeviceQueue(created, one_queue.queueFamilyIndex, 0, &queue);
    context->device = created;
    context->queue = queue;
    context->features = features;
    return OK;
}

status_t vulkan_connect(device_context_t *device_context) {
    connection_t *connection;
    TRY(ALLOCATE(connection, 1));
    device_context->native_context = connection;
    TRY(create_instance(connection));
    TRY(choose_physical_device(connection, device_context->device.number));
    TRY(choose_queue_family(connection));
    return create_device(connection, device_context->device.features);
}

void vulkan_disconnect(device_context_t *device_context) {
    connection_close(device_context->native_context);
    free(device_context->native_context);
}

unsigned vulkan_timestamp_bits(const device_context_t *device_context) {
    return ((const connection_t *)device_context->native_context)->timestamp_bits;
}
