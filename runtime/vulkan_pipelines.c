/* Turns an operation's SPIR-V into pipelines, specialized for the device. */
#include <stdlib.h>

#include "runtime/failure.h"
#include "runtime/vulkan_session.h"

_Static_assert((int)BINDINGS == (int)OPSCOPE_VULKAN_SET_BUFFERS, "callers size pools by this");

opscope_status opscope_vulkan_create_layouts(vulkan_session_t *session) {
    VkDescriptorSetLayoutBinding bindings[BINDINGS];
    for (uint32_t i = 0; i < BINDINGS; i++)
        bindings[i] = (VkDescriptorSetLayoutBinding){i, VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, 1,
                                                     VK_SHADER_STAGE_COMPUTE_BIT, NULL};
    const bool pushes = session->properties.features & OPSCOPE_VULKAN_PUSH_DESCRIPTORS;
    const VkDescriptorSetLayoutCreateInfo set = {
        .sType = VK_STRUCTURE_TYPE_DESCRIPTOR_SET_LAYOUT_CREATE_INFO,
        .flags = pushes ? VK_DESCRIPTOR_SET_LAYOUT_CREATE_PUSH_DESCRIPTOR_BIT_KHR : 0,
        .bindingCount = BINDINGS,
        .pBindings = bindings};
    const VkPushConstantRange constants = {VK_SHADER_STAGE_COMPUTE_BIT, 0,
                                           sizeof(vulkan_constants_t)};
    const VkPipelineLayoutCreateInfo pipeline = {.sType =
                                                     VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO,
                                                 .setLayoutCount = 1,
                                                 .pSetLayouts = &session->set_layout,
                                                 .pushConstantRangeCount = 1,
                                                 .pPushConstantRanges = &constants};
    const vulkan_driver_t *vk = &session->driver;
    VkResult result =
        vk->vkCreateDescriptorSetLayout(session->device, &set, NULL, &session->set_layout);
    if (result == VK_SUCCESS)
        result =
            vk->vkCreatePipelineLayout(session->device, &pipeline, NULL, &session->pipeline_layout);
    return opscope_vulkan_check(result, "create a pipeline layout");
}

uint32_t opscope_vulkan_threads(const opscope_step *step, uint32_t subgroup_size) {
    const uint32_t block_threads = (uint32_t)step->block_threads;
    if (step->flags & OPSCOPE_STEP_COUNTS_SUBGROUPS)
        return block_threads * subgroup_size;
    return step->flags & OPSCOPE_STEP_FILLS_SUBGROUPS && block_threads < subgroup_size
               ? subgroup_size
               : block_threads;
}

static VkResult specialize(const vulkan_session_t *session, const opscope_step *step,
                           VkShaderModule module, VkPipeline *out) {
    const vulkan_specialization_t values = {
        opscope_vulkan_threads(step, session->properties.subgroup_size),
        session->properties.subgroup_size, session->properties.f16_shape,
        session->properties.int8_shape};
    enum { COUNT = sizeof values / sizeof(uint32_t) };
    VkSpecializationMapEntry entries[COUNT];
    for (uint32_t i = 0; i < COUNT; i++)
        entries[i] = (VkSpecializationMapEntry){i, i * 4, 4};
    const VkSpecializationInfo constants = {COUNT, entries, sizeof values, &values};
    const VkComputePipelineCreateInfo pipeline = {
        .sType = VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO,
        .stage = {.sType = VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO,
                  .flags = step->flags & OPSCOPE_STEP_FILLS_SUBGROUPS
                               ? VK_PIPELINE_SHADER_STAGE_CREATE_REQUIRE_FULL_SUBGROUPS_BIT_EXT
                               : 0,
                  .stage = VK_SHADER_STAGE_COMPUTE_BIT,
                  .module = module,
                  .pName = step->entry,
                  .pSpecializationInfo = &constants},
        .layout = session->pipeline_layout};
    return session->driver.vkCreateComputePipelines(session->device, VK_NULL_HANDLE, 1, &pipeline,
                                                    NULL, out);
}

static opscope_status build(const vulkan_session_t *session, const opscope_step *step,
                            VkPipeline *out) {
    const VkShaderModuleCreateInfo code = {.sType = VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO,
                                           .codeSize = step->module->binary_size,
                                           .pCode = step->module->binary};
    VkShaderModule module = VK_NULL_HANDLE;
    VkResult result = session->driver.vkCreateShaderModule(session->device, &code, NULL, &module);
    if (result == VK_SUCCESS)
        result = specialize(session, step, module, out);
    session->driver.vkDestroyShaderModule(session->device, module, NULL);
    return opscope_vulkan_check(result, "build a pipeline");
}

static opscope_status use_pipeline(vulkan_session_t *session, const opscope_step *step,
                                   vulkan_pipeline_t **out) {
    const uint32_t threads = opscope_vulkan_threads(step, session->properties.subgroup_size);
    vulkan_pipeline_t *pipeline = session->pipelines;
    while (pipeline && (pipeline->source != step->module || pipeline->threads != threads))
        pipeline = pipeline->next;
    const bool is_new = !pipeline;
    if (is_new) {
        pipeline = malloc(sizeof *pipeline);
        if (!pipeline)
            return OPSCOPE_FAIL(OPSCOPE_SYSTEM_ERROR, "out of memory");
        *pipeline = (vulkan_pipeline_t){step->module, threads, .next = session->pipelines};
        session->pipelines = pipeline;
    }
    pipeline->users++;
    *out = pipeline;
    return is_new ? build(session, step, &pipeline->handle) : OPSCOPE_OK;
}

vulkan_pipeline_t *opscope_vulkan_pipeline(const opscope_op *op, size_t plan, size_t step) {
    return ((vulkan_pipeline_t **)op->kernels)[opscope_steps_before(op, plan) + step];
}

/* An operation has a pipeline for each step of each plan, in that order, and then NULL. */
opscope_status opscope_vulkan_load_kernels(opscope_op *op) {
    vulkan_pipeline_t **next = calloc(opscope_steps_before(op, op->plan_count) + 1, sizeof(void *));
    op->kernels = next;
    if (!next)
        return OPSCOPE_FAIL(OPSCOPE_SYSTEM_ERROR, "out of memory");
    for (size_t plan = 0; plan < op->plan_count; plan++)
        for (size_t i = 0; i < op->plans[plan]->step_count; i++)
            OPSCOPE_TRY(use_pipeline(op->session->state, op->plans[plan]->steps[i], next++));
    return OPSCOPE_OK;
}

void opscope_vulkan_unload_kernels(opscope_op *op) {
    vulkan_session_t *session = op->session->state;
    for (vulkan_pipeline_t **pipeline = op->kernels; *pipeline; pipeline++)
        (*pipeline)->users--;
    free(op->kernels);
    for (vulkan_pipeline_t **link = &session->pipelines; *link;) {
        vulkan_pipeline_t *pipeline = *link;
        if (pipeline->users) {
            link = &pipeline->next;
            continue;
        }
        session->driver.vkDestroyPipeline(session->device, pipeline->handle, NULL);
        *link = pipeline->next;
        free(pipeline);
    }
}
