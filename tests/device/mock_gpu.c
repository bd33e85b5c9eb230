/* A preloaded libvulkan.so.1 that passes everything to $REAL_LOADER, and makes lavapipe seem to be
 * other devices. Each has a compute-only queue family after its graphics one, and a watchdog.
 *
 * $MOCK_DEVICES has a letter for each device: `g` is a GPU, `l` a GPU with no extensions, and `s`
 * stays software. If $MOCK_LOG is set, a submission moves the clock on by what its dispatches would
 * take at a fixed rate. That file gets a line for each: its queue family and those seconds. */
#define VK_NO_PROTOTYPES
#include <dlfcn.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>
#include <vulkan/vulkan_core.h>

enum { MAX_DEVICES = 8, K_WORD = 12, STRIP_BYTES_WORD = 15 }; /* of the push constants */
static const double seconds_per_workgroup_k = 1e-5, watchdog_seconds = 2;

#define MOCKED(EACH)                               \
    EACH(vkEnumeratePhysicalDevices)               \
    EACH(vkGetPhysicalDeviceProperties)            \
    EACH(vkGetPhysicalDeviceProperties2)           \
    EACH(vkEnumerateDeviceExtensionProperties)     \
    EACH(vkGetPhysicalDeviceQueueFamilyProperties) \
    EACH(vkCreateDevice)                           \
    EACH(vkGetDeviceQueue)                         \
    EACH(vkCreateCommandPool)                      \
    EACH(vkGetDeviceProcAddr)                      \
    EACH(vkCmdPushConstants)                       \
    EACH(vkCmdDispatch)                            \
    EACH(vkQueueWaitIdle)
#define DECLARE(name) static PFN_##name real_##name;
MOCKED(DECLARE)

static VkPhysicalDevice devices[MAX_DEVICES];
static uint32_t queue_family, multiplied_k;
static double recorded_seconds;
static atomic_long skipped_nanoseconds;

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): libc's are reserved. */
int clock_gettime(clockid_t clock, struct timespec *now) {
    const int result = (int)syscall(SYS_clock_gettime, clock, now);
    const long nanoseconds = now->tv_nsec + (clock == CLOCK_MONOTONIC ? skipped_nanoseconds : 0);
    now->tv_sec += nanoseconds / 1000000000;
    now->tv_nsec = nanoseconds % 1000000000;
    return result;
}

static char kind_of(VkPhysicalDevice device) {
    const char *kinds = getenv("MOCK_DEVICES");
    for (size_t i = 0; kinds && kinds[i]; i++)
        if (devices[i] == device)
            return kinds[i];
    return 's';
}

static VkResult vkEnumeratePhysicalDevices(VkInstance instance, uint32_t *count,
                                           VkPhysicalDevice *out) {
    const VkResult result = real_vkEnumeratePhysicalDevices(instance, count, out);
    for (uint32_t i = 0; out && i < *count && i < MAX_DEVICES; i++)
        devices[i] = out[i];
    return result;
}

static void disguise(VkPhysicalDevice device, VkPhysicalDeviceProperties *properties) {
    if (kind_of(device) == 's')
        return;
    properties->deviceType = VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU;
    strcpy(properties->deviceName, kind_of(device) == 'l' ? "Lesser GPU" : "Greater GPU");
}

static void vkGetPhysicalDeviceProperties(VkPhysicalDevice device,
                                          VkPhysicalDeviceProperties *out) {
    real_vkGetPhysicalDeviceProperties(device, out);
    disguise(device, out);
}

static void vkGetPhysicalDeviceProperties2(VkPhysicalDevice device,
                                           VkPhysicalDeviceProperties2 *out) {
    real_vkGetPhysicalDeviceProperties2(device, out);
    disguise(device, &out->properties);
}

static VkResult vkEnumerateDeviceExtensionProperties(VkPhysicalDevice device, const char *layer,
                                                     uint32_t *count, VkExtensionProperties *out) {
    const VkResult result = real_vkEnumerateDeviceExtensionProperties(device, layer, count, out);
    if (kind_of(device) == 'l')
        *count = 0;
    return result;
}

static void vkGetPhysicalDeviceQueueFamilyProperties(VkPhysicalDevice device, uint32_t *count,
                                                     VkQueueFamilyProperties *out) {
    real_vkGetPhysicalDeviceQueueFamilyProperties(device, &(uint32_t){1}, out);
    out[1] = out[2] = out[0];
    out[1].queueFlags = VK_QUEUE_TRANSFER_BIT;
    out[2].queueFlags = VK_QUEUE_COMPUTE_BIT | VK_QUEUE_TRANSFER_BIT;
    *count = 3;
}

static VkResult vkCreateDevice(VkPhysicalDevice device, const VkDeviceCreateInfo *requested,
                               const VkAllocationCallbacks *allocator, VkDevice *out) {
    VkDeviceCreateInfo info = *requested;
    VkDeviceQueueCreateInfo queue = *requested->pQueueCreateInfos;
    queue_family = queue.queueFamilyIndex;
    queue.queueFamilyIndex = 0;
    info.pQueueCreateInfos = &queue;
    return real_vkCreateDevice(device, &info, allocator, out);
}

static void vkGetDeviceQueue(VkDevice device, uint32_t family, uint32_t index, VkQueue *out) {
    *out = NULL;
    if (family == queue_family)
        real_vkGetDeviceQueue(device, 0, index, out);
}

static VkResult vkCreateCommandPool(VkDevice device, const VkCommandPoolCreateInfo *requested,
                                    const VkAllocationCallbacks *allocator, VkCommandPool *out) {
    VkCommandPoolCreateInfo info = *requested;
    info.queueFamilyIndex = 0;
    return requested->queueFamilyIndex == queue_family
               ? real_vkCreateCommandPool(device, &info, allocator, out)
               : VK_ERROR_INITIALIZATION_FAILED;
}

static void vkCmdPushConstants(VkCommandBuffer commands, VkPipelineLayout layout,
                               VkShaderStageFlags stages, uint32_t offset, uint32_t size,
                               const void *values) {
    const uint32_t *words = values;
    multiplied_k = words[STRIP_BYTES_WORD] ? words[K_WORD] : 0;
    real_vkCmdPushConstants(commands, layout, stages, offset, size, values);
}

/* Workgroups along z split K. */
static void vkCmdDispatch(VkCommandBuffer commands, uint32_t x, uint32_t y, uint32_t z) {
    recorded_seconds += seconds_per_workgroup_k * x * y * multiplied_k;
    real_vkCmdDispatch(commands, x, y, z);
}

static VkResult vkQueueWaitIdle(VkQueue queue) {
    const VkResult result = real_vkQueueWaitIdle(queue);
    const double seconds = recorded_seconds;
    recorded_seconds = 0;
    const char *path = getenv("MOCK_LOG");
    FILE *log = path ? fopen(path, "a") : NULL;
    if (!log)
        return result;
    fprintf(log, "%u %g\n", queue_family, seconds);
    fclose(log);
    skipped_nanoseconds += (long)(1e9 * seconds);
    return seconds > watchdog_seconds ? VK_ERROR_DEVICE_LOST : result;
}

static PFN_vkVoidFunction replace(const char *function_name, PFN_vkVoidFunction real);

static PFN_vkVoidFunction vkGetDeviceProcAddr(VkDevice device, const char *name) {
    return replace(name, real_vkGetDeviceProcAddr(device, name));
}

static PFN_vkVoidFunction replace(const char *function_name, PFN_vkVoidFunction real) {
#define REPLACE(name)                                \
    if (real && strcmp(function_name, #name) == 0) { \
        real_##name = (PFN_##name)real;              \
        return (PFN_vkVoidFunction)(name);           \
    }
    MOCKED(REPLACE)
    return real;
}

PFN_vkVoidFunction vkGetInstanceProcAddr(VkInstance instance, const char *name) {
    const char *path = getenv("REAL_LOADER");
    const PFN_vkGetInstanceProcAddr find =
        (PFN_vkGetInstanceProcAddr)dlsym(dlopen(path, RTLD_NOW), "vkGetInstanceProcAddr");
    return replace(name, find(instance, name));
}
