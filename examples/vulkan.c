/* Multiplies one token of ones by the first tensor of a bundle named "model", on this program's own
 * Vulkan device and queue. Link with -lvulkan; see docs/reference/vulkan.md. */
#include <opscope-model.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <vulkan/vulkan.h>

#define VULKAN(name, ...) require(name(__VA_ARGS__) == VK_SUCCESS, #name " failed")
#define INFO(type) .sType = VK_STRUCTURE_TYPE_##type##_INFO

static void require(int condition, const char *message) {
    if (condition)
        return;
    fprintf(stderr, "%s\n", message);
    exit(1);
}

static void check(opscope_status status) {
    require(status == OPSCOPE_OK, opscope_last_error());
}

static void find_gpu(opscope_vulkan_context *gpu) {
    const VkApplicationInfo application = {INFO(APPLICATION), .apiVersion = VK_API_VERSION_1_1};
    const VkInstanceCreateInfo create_info = {INFO(INSTANCE_CREATE),
                                              .pApplicationInfo = &application};
    VkInstance instance;
    VkPhysicalDevice physical_device;
    uint32_t count = 1;
    VULKAN(vkCreateInstance, &create_info, NULL, &instance);
    require(vkEnumeratePhysicalDevices(instance, &count, &physical_device) >= 0 && count,
            "there is no GPU");
    gpu->instance = instance;
    gpu->physical_device = physical_device;

    VkQueueFamilyProperties families[16];
    count = 16;
    vkGetPhysicalDeviceQueueFamilyProperties(physical_device, &count, families);
    while (gpu->queue_family + 1 < count &&
           !(families[gpu->queue_family].queueFlags & VK_QUEUE_COMPUTE_BIT))
        gpu->queue_family++;
}

static int has_extension(const opscope_vulkan_context *gpu, const char *name) {
    static VkExtensionProperties extensions[1024];
    uint32_t count = sizeof extensions / sizeof *extensions;
    require(vkEnumerateDeviceExtensionProperties(gpu->physical_device, NULL, &count, extensions) >=
                0,
            "the GPU's extensions cannot be listed");
    while (count && strcmp(extensions[count - 1].extensionName, name) != 0)
        count--;
    return count > 0;
}

/* Enables two of the features that kernels may need, if the bundle's do and the device has them.
 * Binding then takes the best kernels that those allow. */
static void create_device(opscope_vulkan_context *gpu, uint64_t needed) {
    VkPhysicalDeviceSubgroupSizeControlFeaturesEXT subgroups = {
        .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_SIZE_CONTROL_FEATURES_EXT};
    VkPhysicalDeviceShaderIntegerDotProductFeaturesKHR dot = {
        .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_INTEGER_DOT_PRODUCT_FEATURES_KHR};
    VkPhysicalDeviceFeatures2 chain = {.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2};
    const char *extensions[2] = {NULL};
    uint32_t count = 0;
    if (needed & OPSCOPE_VULKAN_SUBGROUPS &&
        has_extension(gpu, VK_EXT_SUBGROUP_SIZE_CONTROL_EXTENSION_NAME)) {
        extensions[count++] = VK_EXT_SUBGROUP_SIZE_CONTROL_EXTENSION_NAME;
        chain.pNext = &subgroups;
    }
    if (needed & OPSCOPE_VULKAN_DOT &&
        has_extension(gpu, VK_KHR_SHADER_INTEGER_DOT_PRODUCT_EXTENSION_NAME)) {
        extensions[count++] = VK_KHR_SHADER_INTEGER_DOT_PRODUCT_EXTENSION_NAME;
        dot.pNext = chain.pNext;
        chain.pNext = &dot;
    }
    vkGetPhysicalDeviceFeatures2(gpu->physical_device, &chain);
    gpu->features = (subgroups.computeFullSubgroups ? OPSCOPE_VULKAN_SUBGROUPS : 0u) |
                    (dot.shaderIntegerDotProduct ? OPSCOPE_VULKAN_DOT : 0u);

    const VkDeviceQueueCreateInfo queue_info = {INFO(DEVICE_QUEUE_CREATE),
                                                .queueFamilyIndex = (uint32_t)gpu->queue_family,
                                                .queueCount = 1, .pQueuePriorities = &(float){1}};
    const VkDeviceCreateInfo create_info = {INFO(DEVICE_CREATE),
                                            .pNext = chain.pNext,
                                            .queueCreateInfoCount = 1,
                                            .pQueueCreateInfos = &queue_info,
                                            .enabledExtensionCount = count,
                                            .ppEnabledExtensionNames = extensions};
    VkDevice device;
    VkQueue queue;
    VULKAN(vkCreateDevice, gpu->physical_device, &create_info, NULL, &device);
    vkGetDeviceQueue(device, queue_info.queueFamilyIndex, 0, &queue);
    gpu->device = device;
    gpu->queue = queue;
}

typedef struct {
    VkBuffer buffer;
    VkDeviceMemory memory;
    float *values;
} mapped_buffer_t;

/* A real program keeps its activations in device-local memory. */
static mapped_buffer_t create_buffer(const opscope_vulkan_context *gpu, size_t size) {
    const VkBufferCreateInfo storage = {INFO(BUFFER_CREATE), .size = size,
                                        .usage = VK_BUFFER_USAGE_STORAGE_BUFFER_BIT};
    mapped_buffer_t out;
    VkMemoryRequirements requirements;
    VkPhysicalDeviceMemoryProperties memory_properties;
    VULKAN(vkCreateBuffer, gpu->device, &storage, NULL, &out.buffer);
    vkGetBufferMemoryRequirements(gpu->device, out.buffer, &requirements);
    vkGetPhysicalDeviceMemoryProperties(gpu->physical_device, &memory_properties);
    VkMemoryAllocateInfo memory = {INFO(MEMORY_ALLOCATE), .allocationSize = requirements.size};
    while (!(requirements.memoryTypeBits >> memory.memoryTypeIndex & 1) ||
           !(memory_properties.memoryTypes[memory.memoryTypeIndex].propertyFlags &
             VK_MEMORY_PROPERTY_HOST_COHERENT_BIT))
        memory.memoryTypeIndex++;
    VULKAN(vkAllocateMemory, gpu->device, &memory, NULL, &out.memory);
    VULKAN(vkBindBufferMemory, gpu->device, out.buffer, out.memory, 0);
    VULKAN(vkMapMemory, gpu->device, out.memory, 0, VK_WHOLE_SIZE, 0, (void **)&out.values);
    return out;
}

static void record_and_run(const opscope_vulkan_context *gpu, const opscope_op *op,
                           opscope_args args) {
    const VkDescriptorPoolSize buffers = {VK_DESCRIPTOR_TYPE_STORAGE_BUFFER,
                                          OPSCOPE_VULKAN_USUAL_SETS * OPSCOPE_VULKAN_SET_BUFFERS};
    const VkDescriptorPoolCreateInfo sets = {INFO(DESCRIPTOR_POOL_CREATE),
                                             .maxSets = OPSCOPE_VULKAN_USUAL_SETS,
                                             .poolSizeCount = 1, .pPoolSizes = &buffers};
    const VkCommandPoolCreateInfo family = {INFO(COMMAND_POOL_CREATE),
                                            .queueFamilyIndex = (uint32_t)gpu->queue_family};
    VkDescriptorPool descriptors;
    VkCommandBufferAllocateInfo allocate_info = {INFO(COMMAND_BUFFER_ALLOCATE),
                                                 .commandBufferCount = 1};
    VkCommandBuffer commands;
    VULKAN(vkCreateDescriptorPool, gpu->device, &sets, NULL, &descriptors);
    VULKAN(vkCreateCommandPool, gpu->device, &family, NULL, &allocate_info.commandPool);
    VULKAN(vkAllocateCommandBuffers, gpu->device, &allocate_info, &commands);

    VULKAN(vkBeginCommandBuffer, commands, &(VkCommandBufferBeginInfo){INFO(COMMAND_BUFFER_BEGIN)});
    args.stream = commands;
    args.descriptor_pool = (uint64_t)descriptors;
    check(opscope_matmul(op, &args)); /* only records */
    const VkMemoryBarrier to_host = {VK_STRUCTURE_TYPE_MEMORY_BARRIER, NULL,
                                     VK_ACCESS_SHADER_WRITE_BIT, VK_ACCESS_HOST_READ_BIT};
    vkCmdPipelineBarrier(commands, VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT, VK_PIPELINE_STAGE_HOST_BIT,
                         0, 1, &to_host, 0, NULL, 0, NULL);
    VULKAN(vkEndCommandBuffer, commands);

    const VkSubmitInfo submit_info = {INFO(SUBMIT), .commandBufferCount = 1,
                                      .pCommandBuffers = &commands};
    VULKAN(vkQueueSubmit, gpu->queue, 1, &submit_info, VK_NULL_HANDLE);
    VULKAN(vkQueueWaitIdle, gpu->queue);
    vkDestroyCommandPool(gpu->device, allocate_info.commandPool, NULL);
    vkDestroyDescriptorPool(gpu->device, descriptors, NULL);
}

/* X, Y and the workspace share one buffer. */
static void multiply_ones(const opscope_vulkan_context *gpu, const opscope_op *op) {
    opscope_info info = {.size = sizeof info};
    check(opscope_describe(op, 1, &info));
    require(info.io_type == OPSCOPE_F32, "generate the bundle with --io-type f32");
    const size_t y_offset = info.cols * sizeof(float),
                 workspace_offset = y_offset + info.rows * sizeof(float);
    const mapped_buffer_t arena =
        create_buffer(gpu, workspace_offset + opscope_workspace_size(op, 1));
    for (size_t k = 0; k < info.cols; k++)
        arena.values[k] = 1;

    const uint64_t handle = (uint64_t)arena.buffer;
    record_and_run(gpu, op,
                   (opscope_args){.size = sizeof(opscope_args),
                                  .m = 1,
                                  .x = {.handle = handle},
                                  .y = {.handle = handle, .offset = y_offset},
                                  .workspace = {.handle = handle, .offset = workspace_offset}});
    for (size_t n = 0; n < info.rows; n++)
        printf("%g\n", arena.values[info.cols + n]);
    vkDestroyBuffer(gpu->device, arena.buffer, NULL);
    vkFreeMemory(gpu->device, arena.memory, NULL);
}

int main(int argc, char **argv) {
    opscope_model *model;
    check(opscope_open(&model_kernels, argc > 1 ? argv[1] : "weights.opw", &model));
    opscope_vulkan_context gpu = {.size = sizeof gpu};
    find_gpu(&gpu);
    create_device(&gpu, opscope_vulkan_features(model));

    const opscope_device device = {
        .size = sizeof device, .target = OPSCOPE_VULKAN, .context = &gpu};
    opscope_instance *instance;
    check(opscope_bind(model, &device, &instance)); /* builds pipelines, and uploads the weights */
    multiply_ones(&gpu, opscope_at(instance, 0));

    opscope_unbind(instance);
    opscope_close(model);
    vkDestroyDevice(gpu.device, NULL);
    vkDestroyInstance(gpu.instance, NULL);
    return 0;
}
