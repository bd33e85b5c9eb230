/* Turns an operation's SPIR-V into pipelines, specialized for the device. */
#include <stdlib.h>

#include "runtime/failure.h"
#include "runtime/vulkan_session.h"

_Static_assert((int)BINDINGS == (int)OPSCOPE_VULKAN_SET_BUFFERS, "callers size pools by this");

opscope_status opscope_vulkan_create_layouts(vulkan_session_t *self) {
    VkDescriptorSetLayoutBinding bindings[BINDINGS];
    for (uint32_t i = 0; i < BINDINGS; i++)
        bindings[i] = (VkDescriptorSetLayoutBinding){i, VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, 1,
                                                     VK_SHADER_STAGE_COMPUTE_BIT, NULL};
    const bool pushes = self->properties.features & OPSCOPE_VULKAN_PUSH_DESCRIPTORS;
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
                                                 .pSetLayouts = &self->set_layout,
                                                 .pushConstantRangeCount = 1,
                                                 .pPushConstantRanges = &constants};
    const vulkan_driver_t *vk = &self->driver;
    VkResult result = vk->vkCreateDescriptorSetLayout(self->device, &set, NULL, &self->set_layout);
    if (result == VK_SUCCESS)
        result = vk->vkCreatePipelineLayout(self->device, &pipeline, NULL, &self->pipeline_layout);
    return opscope_vulkan_check(result, "create a pipeline layout");
}

uint32_t opscope_vulkan_threads(const opscope_step *step, uint32_t subgroup_size) {
    const uint32_t asked = (uint32_t)step->block_threads;
    if (step->flags & OPSCOPE_STEP_COUNTS_SUBGROUPS)
        return asked * subgroup_size;
    return step->flags & OPSCOPE_STEP_FILLS_SUBGROUPS && asked < subgroup_size ? subgroup_size
                                                                               : asked;
}

static VkResult specialize(const vulkan_session_t *self, const opscope_step *step,
                           VkShaderModule module, VkPipeline *out) {
    const vulkan_specialization_t values = {
        opscope_vulkan_threads(step, self->properties.subgroup_size),
        self->properties.subgroup_size, self->properties.f16_shape, self->properties.int8_shape};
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
        .layout = self->pipeline_layout};
    return self->driver.vkCreateComputePipelines(self->device, VK_NULL_HANDLE, 1, &pipeline, NULL,
                                                 out);
}

static opscope_status build(const vulkan_session_t *self, const opscope_step *step,
                            VkPipeline *out) {
    const VkShaderModuleCreateInfo code = {.sType = VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO,
                                           .codeSize = step->module->binary_size,
                                           .pCode = step->module->binary};
    VkShaderModule module = VK_NULL_HANDLE;
    VkResult result = self->driver.vkCreateShaderModule(self->device, &code, NULL, &module);
    if (result == VK_SUCCESS)
        result = specialize(self, step, module, out);
    self->driver.vkDestroyShaderModule(self->device, module, NULL);
    return opscope_vulkan_check(result, "build a pipeline");
}

static opscope_status use_pipeline(vulkan_session_t *self, const opscope_step *step,
                                   vulkan_pipeline_t **out) {
    const uint32_t threads = opscope_vulkan_threads(step, self->properties.subgroup_size);
    vulkan_pipeline_t *found = self->pipelines;
    while (found && (found->source != step->module || found->threads != threads))
        found = found->next;
    const bool is_new = !found;
    if (is_new) {
        found = malloc(sizeof *found);
        if (!found)
            return OPSCOPE_FAIL(OPSCOPE_SYSTEM_ERROR, "out of memory");
        *found = (vulkan_pipeline_t){step->module, threads, .next = self->pipelines};
        self->pipelines = found;
    }
    found->users++;
    *out = found;
    return is_new ? build(self, step, &found->handle) : OPSCOPE_OK;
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
    vulkan_session_t *self = op->session->state;
    for (vulkan_pipeline_t **each = op->kernels; *each; each++)
        (*each)->users--;
    free(op->kernels);
    for (vulkan_pipeline_t **link = &self->pipelines; *link;) {
        vulkan_pipeline_t *each = *link;
        if (each->users) {
            link = &each->next;
            continue;
        }
        self->driver.vkDestroyPipeline(self->device, each->handle, NULL);
        *link = each->next;
        free(each);
    }
}
