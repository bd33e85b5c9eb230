/* Runs plans on the caller's Vulkan device. */
#include <inttypes.h>
#include <stdlib.h>

#include "runtime/failure.h"
#include "runtime/sized.h"
#include "runtime/vulkan_session.h"

enum { GUARANTEED_WORKGROUPS = 65535 }; /* on each axis; more would save nothing worth having */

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

static opscope_status create_commands(vulkan_session_t *session, uint32_t family) {
    const VkCommandPoolCreateInfo pool = {.sType = VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO,
                                          .queueFamilyIndex = family};
    VkResult result =
        session->driver.vkCreateCommandPool(session->device, &pool, NULL, &session->command_pool);
    const VkCommandBufferAllocateInfo allocate_info = {
        .sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO,
        .commandPool = session->command_pool,
        .commandBufferCount = 1};
    if (result == VK_SUCCESS)
        result = session->driver.vkAllocateCommandBuffers(session->device, &allocate_info,
                                                          &session->commands);
    return opscope_vulkan_check(result, "create a command buffer");
}

static opscope_status open_vulkan(const opscope_device *device, const char *driver,
                                  opscope_session *out) {
    opscope_vulkan_context context;
    OPSCOPE_TRY(read_context(device, &context));
    vulkan_session_t *session = out->state = calloc(1, sizeof *session);
    if (!session)
        return OPSCOPE_FAIL(OPSCOPE_SYSTEM_ERROR, "out of memory");
    OPSCOPE_TRY(opscope_vulkan_load(driver, &session->driver));
    OPSCOPE_TRY(opscope_vulkan_use_instance(&session->driver, context.instance));
    OPSCOPE_TRY(opscope_vulkan_describe(&session->driver, context.physical_device, context.features,
                                        &session->properties));
    opscope_vulkan_use_device(&session->driver, context.device);
    session->device = context.device;
    session->queue = context.queue;
    out->features = session->properties.features;

    const VkPhysicalDeviceLimits *limits = &session->properties.core.limits;
    if (limits->maxPerStageDescriptorStorageBuffers < BINDINGS)
        return OPSCOPE_FAIL(OPSCOPE_UNSUPPORTED, "%s binds %u storage buffers, and kernels need %d",
                            session->properties.core.deviceName,
                            limits->maxPerStageDescriptorStorageBuffers, BINDINGS);
    if (context.features & OPSCOPE_VULKAN_PUSH_DESCRIPTORS &&
        !session->driver.vkCmdPushDescriptorSetKHR)
        return OPSCOPE_FAIL(OPSCOPE_INVALID_ARGUMENT,
                            "the device was not created with VK_KHR_push_descriptor");
    /* Some drivers form addresses as signed numbers. */
    session->max_binding_bytes =
        limits->maxStorageBufferRange < INT32_MAX ? limits->maxStorageBufferRange : INT32_MAX;
    session->max_workgroups = GUARANTEED_WORKGROUPS;
    OPSCOPE_TRY(create_commands(session, (uint32_t)context.queue_family));
    return opscope_vulkan_create_layouts(session);
}

static void close_vulkan(opscope_session *base) {
    vulkan_session_t *session = base->state;
    if (session->device) {
        opscope_vulkan_free_weights(session);
        session->driver.vkDestroyPipelineLayout(session->device, session->pipeline_layout, NULL);
        session->driver.vkDestroyDescriptorSetLayout(session->device, session->set_layout, NULL);
        session->driver.vkDestroyCommandPool(session->device, session->command_pool, NULL);
    }
    free(session);
}

static const char *first_feature(uint64_t features) {
    static const char *const names[] = {"OPSCOPE_VULKAN_SUBGROUPS", "OPSCOPE_VULKAN_DOT",
                                        "OPSCOPE_VULKAN_F16_MATRICES",
                                        "OPSCOPE_VULKAN_INT8_MATRICES"};
    const size_t bit = (size_t)__builtin_ctzll(features);
    return bit < sizeof names / sizeof *names ? names[bit] : "a later libopscope";
}

static opscope_status check_vulkan_plan(const opscope_session *base, const opscope_plan *plan) {
    const vulkan_session_t *session = base->state;
    const VkPhysicalDeviceLimits *limits = &session->properties.core.limits;
    const char *name = session->properties.core.deviceName;
    if (plan->features & ~base->features)
        return OPSCOPE_FAIL(OPSCOPE_UNSUPPORTED,
                            "the %s kernels need %s, which %s lacks or was not created with; "
                            "enable it, or generate them with --arch core",
                            plan->arch, first_feature(plan->features & ~base->features), name);
    for (size_t i = 0; i < plan->step_count; i++) {
        const opscope_step *step = plan->steps[i];
        const uint32_t threads = opscope_vulkan_threads(step, session->properties.subgroup_size);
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
