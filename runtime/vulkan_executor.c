/* Runs plans on the caller's Vulkan device. */
#include <inttypes.h>
#include <stdlib.h>

#include "runtime/failure.h"
#include "runtime/sized.h"
#include "runtime/vulkan_session.h"

enum { PROMISED_WORKGROUPS = 65535 }; /* on each axis; more would save nothing worth having */

static opscope_status read_context(const opscope_device *device, opscope_vulkan_context *out) {
    *out = (opscope_vulkan_context){0};
    if (device->context)
        OPSCOPE_TRY(read_sized(out, sizeof *out, device->context,
                               SIZE_THROUGH(opscope_vulkan_context, features),
                               "opscope_vulkan_context"));
    if (!out->instance || !out->physical_device || !out->device || !out->queue)
        return OPSCOPE_FAIL(OPSCOPE_INVALID_ARGUMENT,
                            "the context must be an opscope_vulkan_context with an instance, a "
                            "physical device, a device and a queue");
    return OPSCOPE_OK;
}

static opscope_status create_commands(vulkan_session_t *self, uint32_t family) {
    const VkCommandPoolCreateInfo pool = {.sType = VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO,
                                          .queueFamilyIndex = family};
    VkResult result =
        self->driver.vkCreateCommandPool(self->device, &pool, NULL, &self->command_pool);
    const VkCommandBufferAllocateInfo one = {.sType =
                                                 VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO,
                                             .commandPool = self->command_pool,
                                             .commandBufferCount = 1};
    if (result == VK_SUCCESS)
        result = self->driver.vkAllocateCommandBuffers(self->device, &one, &self->commands);
    return opscope_vulkan_check(result, "create a command buffer");
}

static opscope_status open_vulkan(const opscope_device *device, const char *driver,
                                  opscope_session *out) {
    opscope_vulkan_context given;
    OPSCOPE_TRY(read_context(device, &given));
    vulkan_session_t *self = out->state = calloc(1, sizeof *self);
    if (!self)
        return OPSCOPE_FAIL(OPSCOPE_SYSTEM_ERROR, "out of memory");
    OPSCOPE_TRY(opscope_vulkan_load(driver, &self->driver));
    OPSCOPE_TRY(opscope_vulkan_use_instance(&self->driver, given.instance));
    OPSCOPE_TRY(opscope_vulkan_describe(&self->driver, given.physical_device, given.features,
                                        &self->properties));
    opscope_vulkan_use_device(&self->driver, given.device);
    self->device = given.device;
    self->queue = given.queue;
    out->features = self->properties.features;

    const VkPhysicalDeviceLimits *limits = &self->properties.core.limits;
    if (limits->maxPerStageDescriptorStorageBuffers < BINDINGS)
        return OPSCOPE_FAIL(OPSCOPE_UNSUPPORTED, "%s binds %u storage buffers, and kernels need %d",
                            self->properties.core.deviceName,
                            limits->maxPerStageDescriptorStorageBuffers, BINDINGS);
    if (given.features & OPSCOPE_VULKAN_PUSH_DESCRIPTORS && !self->driver.vkCmdPushDescriptorSetKHR)
        return OPSCOPE_FAIL(OPSCOPE_INVALID_ARGUMENT,
                            "the device was not created with VK_KHR_push_descriptor");
    /* Some drivers form addresses as signed numbers. */
    self->max_binding_bytes =
        limits->maxStorageBufferRange < INT32_MAX ? limits->maxStorageBufferRange : INT32_MAX;
    self->max_workgroups = PROMISED_WORKGROUPS;
    OPSCOPE_TRY(create_commands(self, (uint32_t)given.queue_family));
    return opscope_vulkan_create_layouts(self);
}

static void close_vulkan(opscope_session *session) {
    vulkan_session_t *self = session->state;
    if (self->device) {
        opscope_vulkan_free_weights(self);
        self->driver.vkDestroyPipelineLayout(self->device, self->pipeline_layout, NULL);
        self->driver.vkDestroyDescriptorSetLayout(self->device, self->set_layout, NULL);
        self->driver.vkDestroyCommandPool(self->device, self->command_pool, NULL);
    }
    free(self);
}

static const char *first_feature(uint64_t features) {
    static const char *const names[] = {"OPSCOPE_VULKAN_SUBGROUPS", "OPSCOPE_VULKAN_DOT",
                                        "OPSCOPE_VULKAN_F16_MATRICES",
                                        "OPSCOPE_VULKAN_INT8_MATRICES"};
    const size_t bit = (size_t)__builtin_ctzll(features);
    return bit < sizeof names / sizeof *names ? names[bit] : "a later libopscope";
}

static opscope_status check_vulkan_plan(const opscope_session *session, const opscope_plan *plan) {
    const vulkan_session_t *self = session->state;
    const VkPhysicalDeviceLimits *limits = &self->properties.core.limits;
    const char *name = self->properties.core.deviceName;
    if (plan->features & ~session->features)
        return OPSCOPE_FAIL(OPSCOPE_UNSUPPORTED,
                            "the %s kernels need %s, which %s lacks or was not created with; "
                            "enable it, or generate them with --arch core",
                            plan->arch, first_feature(plan->features & ~session->features), name);
    for (size_t i = 0; i < plan->step_count; i++) {
        const opscope_step *step = plan->steps[i];
        const uint32_t threads = opscope_vulkan_threads(step, self->properties.subgroup_size);
        if (threads > limits->maxComputeWorkGroupInvocations ||
            threads > limits->maxComputeWorkGroupSize[0] ||
            step->shared_bytes > limits->maxComputeSharedMemorySize)
            return OPSCOPE_FAIL(OPSCOPE_UNSUPPORTED,
                                "the %s kernels need workgroups of %u threads and %" PRIu64
                                " bytes, which %s lacks; generate them with --arch core",
                                plan->arch, threads, step->shared_bytes, name);
    }
    return OPSCOPE_OK;
}

const opscope_executor opscope_vulkan_executor = {.has_handles = true,
                                                  .open = open_vulkan,
                                                  .check_plan = check_vulkan_plan,
                                                  .launch = opscope_vulkan_launch,
                                                  .close = close_vulkan,
                                                  .load_kernels = opscope_vulkan_load_kernels,
                                                  .unload_kernels = opscope_vulkan_unload_kernels,
                                                  .upload = opscope_vulkan_add_weights,
                                                  .finish_uploads = opscope_vulkan_place_weights};
