/* Records a step. It is one dispatch, unless a buffer is longer than a descriptor can bind, or the
 * grid is larger than the device or a pacer allows. Then it is split along M, and between strips
 * along N. */
#include "runtime/failure.h"
#include "runtime/vulkan_session.h"

enum { EPILOGUE_ADDEND = 1, EPILOGUE_BIAS = 2, EPILOGUE_ACCUMULATE = 4 };
enum { STRIP_N = 16 };

/* Elements of `length` bytes, `pitch` apart: tokens, or strips. */
typedef struct {
    VkBuffer buffer;
    size_t offset, pitch, length;
} strided_buffer_t;

typedef struct {
    const vulkan_session_t *session;
    const opscope_step *step;
    vulkan_pipeline_t *pipeline;
    const opscope_args *args;
    strided_buffer_t buffers[BINDINGS];
    size_t strips, task_strips;
    vulkan_constants_t constants;
    bool has_predecessor; /* in this call */
} recording_t;

/* Tokens or tasks. */
typedef struct {
    size_t first, count;
} range_t;

static strided_buffer_t tokens_of(const opscope_op *op, const opscope_plan *plan,
                                  const opscope_view *view) {
    const size_t element = opscope_type_size((opscope_type)plan->io_type);
    strided_buffer_t out = {(VkBuffer)view->start.handle, view->start.offset, view->stride,
                            view->stride};
    if (view->buffer == OPSCOPE_X || view->buffer == OPSCOPE_Y) {
        out.pitch *= element;
        out.length = (view->buffer == OPSCOPE_X ? op->k : op->n) * element;
    }
    return out;
}

static recording_t describe_step(const opscope_op *op, const opscope_grid *grid,
                                 const opscope_args *args) {
    const opscope_plan *plan = op->plans[grid->plan];
    const opscope_step *step = plan->steps[grid->step];
    const vulkan_memory_t *weights = op->weights;
    const uint64_t *step_constants = step->constants;
    const size_t header_at = weights->offset + step->weights_offset;
    const size_t header = step_constants[OPSCOPE_VULKAN_HEADER_BYTES],
                 n = step_constants[OPSCOPE_VULKAN_ROWS];
    const size_t task_strips = step_constants[OPSCOPE_VULKAN_TASK_STRIPS];
    const size_t strip = task_strips ? step_constants[OPSCOPE_VULKAN_STRIP_BYTES] : 0;
    const bool writes_y = grid->output.buffer == OPSCOPE_Y;
    const size_t bias = writes_y && args->bias.handle ? n * sizeof(float) : 0;
    return (recording_t){
        op->session->state,
        step,
        opscope_vulkan_pipeline(op, grid->plan, grid->step),
        args,
        {[BIND_STRIPS] = {weights->buffer, header_at + header, strip, strip},
         [BIND_HEADER] = {weights->buffer, header_at, 0, header},
         [BIND_INPUT] = tokens_of(op, plan, &grid->input),
         [BIND_OUTPUT] = tokens_of(op, plan, &grid->output),
         [BIND_ADDEND] = tokens_of(op, plan, &grid->addend),
         [BIND_BIAS] = {(VkBuffer)args->bias.handle, args->bias.offset, 0, bias}},
        (n + STRIP_N - 1) / STRIP_N,
        task_strips,
        {.epilogue_flags = (grid->addend.buffer ? EPILOGUE_ADDEND : 0u) |
                           (bias ? EPILOGUE_BIAS : 0u) |
                           (writes_y && args->accumulate ? EPILOGUE_ACCUMULATE : 0u),
         .k = (uint32_t)step_constants[OPSCOPE_VULKAN_COLS],
         .n = (uint32_t)n,
         .splits = (uint32_t)step_constants[OPSCOPE_VULKAN_SPLITS],
         .strip_bytes = (uint32_t)strip},
        !grid->is_first};
}

/* How many elements one descriptor can bind, at any offset. */
static size_t max_bound_elements(const vulkan_session_t *session, const strided_buffer_t *buffer) {
    const size_t max_bytes =
        session->max_binding_bytes - DESCRIPTOR_ALIGNMENT - session->extra_bound_bytes;
    if (buffer->length > max_bytes)
        return 0;
    return buffer->pitch ? (max_bytes - buffer->length) / buffer->pitch + 1 : SIZE_MAX;
}

/* Kernels use whole words. An unused binding must still be valid, so it gets some weights. */
static VkDescriptorBufferInfo descriptor_for(recording_t *recording, size_t binding,
                                             range_t range) {
    const strided_buffer_t *buffer = &recording->buffers[binding];
    if (!buffer->length)
        return (VkDescriptorBufferInfo){recording->buffers[BIND_HEADER].buffer, 0, 16};
    const size_t start = buffer->offset + range.first * buffer->pitch;
    const size_t lead = start % DESCRIPTOR_ALIGNMENT;
    const size_t end = lead + (range.count - 1) * buffer->pitch + buffer->length;
    recording->constants.starts[binding] = (uint32_t)lead;
    return (VkDescriptorBufferInfo){
        buffer->buffer, start - lead,
        (end + 3) / 4 * 4 + (binding >= BIND_INPUT ? recording->session->extra_bound_bytes : 0)};
}

static opscope_status bind_descriptors(const recording_t *recording,
                                       const VkDescriptorBufferInfo *descriptors) {
    const vulkan_session_t *session = recording->session;
    const vulkan_driver_t *vk = &session->driver;
    const bool pushes = session->properties.features & OPSCOPE_VULKAN_PUSH_DESCRIPTORS;
    const VkDescriptorSetAllocateInfo one_set = {
        .sType = VK_STRUCTURE_TYPE_DESCRIPTOR_SET_ALLOCATE_INFO,
        .descriptorPool = (VkDescriptorPool)recording->args->descriptor_pool,
        .descriptorSetCount = 1,
        .pSetLayouts = &session->set_layout};
    VkDescriptorSet set = VK_NULL_HANDLE;
    if (!pushes)
        OPSCOPE_TRY(
            opscope_vulkan_check(vk->vkAllocateDescriptorSets(session->device, &one_set, &set),
                                 "take a descriptor set"));
    VkWriteDescriptorSet writes[BINDINGS];
    for (uint32_t i = 0; i < BINDINGS; i++)
        writes[i] = (VkWriteDescriptorSet){.sType = VK_STRUCTURE_TYPE_WRITE_DESCRIPTOR_SET,
                                           .dstSet = set,
                                           .dstBinding = i,
                                           .descriptorCount = 1,
                                           .descriptorType = VK_DESCRIPTOR_TYPE_STORAGE_BUFFER,
                                           .pBufferInfo = &descriptors[i]};
    if (pushes) {
        vk->vkCmdPushDescriptorSetKHR(recording->args->stream, VK_PIPELINE_BIND_POINT_COMPUTE,
                                      session->pipeline_layout, 0, BINDINGS, writes);
    } else {
        vk->vkUpdateDescriptorSets(session->device, BINDINGS, writes, 0, NULL);
        vk->vkCmdBindDescriptorSets(recording->args->stream, VK_PIPELINE_BIND_POINT_COMPUTE,
                                    session->pipeline_layout, 0, 1, &set, 0, NULL);
    }
    return OPSCOPE_OK;
}

static opscope_status dispatch(recording_t *recording, range_t tokens, range_t tasks) {
    const vulkan_session_t *session = recording->session;
    const size_t first_strip = tasks.first * recording->task_strips;
    const range_t strips = {first_strip, smaller(tasks.count * recording->task_strips,
                                                 recording->strips - first_strip)};
    /* A step's dispatches never write the same bytes, but their descriptors overlap. */
    if (recording->has_predecessor)
        opscope_vulkan_barrier(session, recording->args->stream);
    recording->has_predecessor = true;
    session->driver.vkCmdBindPipeline(recording->args->stream, VK_PIPELINE_BIND_POINT_COMPUTE,
                                      recording->pipeline->handle);
    VkDescriptorBufferInfo descriptors[BINDINGS];
    for (size_t i = 0; i < BINDINGS; i++)
        descriptors[i] = descriptor_for(recording, i, i == BIND_STRIPS ? strips : tokens);
    OPSCOPE_TRY(bind_descriptors(recording, descriptors));

    /* A stride that overflows 32 bits belongs to a dispatch of one token, which never uses it. */
    vulkan_constants_t *constants = &recording->constants;
    constants->m = (uint32_t)tokens.count;
    constants->first_task = (uint32_t)tasks.first;
    constants->input_stride = (uint32_t)recording->buffers[BIND_INPUT].pitch;
    constants->output_stride = (uint32_t)recording->buffers[BIND_OUTPUT].pitch;
    constants->addend_stride = (uint32_t)recording->buffers[BIND_ADDEND].pitch;
    session->driver.vkCmdPushConstants(recording->args->stream, session->pipeline_layout,
                                       VK_SHADER_STAGE_COMPUTE_BIT, 0, sizeof *constants,
                                       constants);
    session->driver.vkCmdDispatch(
        recording->args->stream, (uint32_t)tasks.count,
        (uint32_t)((tokens.count - 1) / recording->step->rows_per_task + 1),
        recording->task_strips ? constants->splits : 1);
    return OPSCOPE_OK;
}

void opscope_vulkan_barrier(const vulkan_session_t *session, VkCommandBuffer commands) {
    const VkMemoryBarrier barrier = {.sType = VK_STRUCTURE_TYPE_MEMORY_BARRIER,
                                     .srcAccessMask = VK_ACCESS_SHADER_WRITE_BIT,
                                     .dstAccessMask =
                                         VK_ACCESS_SHADER_READ_BIT | VK_ACCESS_SHADER_WRITE_BIT};
    session->driver.vkCmdPipelineBarrier(commands, VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT,
                                         VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT, 0, 1, &barrier, 0,
                                         NULL, 0, NULL);
}

/* The most tokens and tasks that one dispatch can take. */
static opscope_status dispatch_limits(const recording_t *recording, size_t *tokens, size_t *tasks) {
    const vulkan_session_t *session = recording->session;
    const size_t tile = recording->step->rows_per_task,
                 strips = max_bound_elements(session, &recording->buffers[BIND_STRIPS]);
    *tokens = session->max_workgroups * tile;
    for (size_t i = BIND_HEADER; i < BINDINGS; i++)
        *tokens = smaller(*tokens, max_bound_elements(session, &recording->buffers[i]));
    if (*tokens > tile)
        *tokens -= *tokens % tile;
    *tasks = session->max_workgroups;
    if (recording->task_strips && strips < recording->strips)
        *tasks = smaller(*tasks, strips / recording->task_strips);
    if (*tokens && *tasks)
        return OPSCOPE_OK;
    return OPSCOPE_FAIL(OPSCOPE_UNSUPPORTED,
                        "%s is larger than the %zu bytes that %s binds at once; split the tensor",
                        *tokens ? "one tile's rows of W" : "one row of X or Y",
                        session->max_binding_bytes, session->properties.core.deviceName);
}

/* The multiply-adds of one task on one M tile. A step that does not multiply counts as one pass
 * over X or Y. */
static double tile_work(const recording_t *recording) {
    const vulkan_constants_t *shape = &recording->constants;
    const double work_per_token =
        recording->task_strips
            ? (double)(recording->task_strips * STRIP_N) * shape->k
            : (shape->k + (double)shape->n * shape->splits) / (double)recording->step->column_tasks;
    return (double)recording->step->rows_per_task * work_per_token;
}

/* Records every task for as many of `tokens` as the pacer allows, and lowers their count to that.
 */
static opscope_status dispatch_tasks(recording_t *recording, range_t *tokens, size_t max_tasks) {
    vulkan_pacer_t *pacer = recording->session->pacer;
    const size_t tile = recording->step->rows_per_task, task_count = recording->step->column_tasks;
    size_t tiles = (tokens->count - 1) / tile + 1;
    if (pacer)
        tiles = pacer->tasks_that_fit(pacer, recording->pipeline, tile_work(recording), tiles);
    tokens->count = smaller(tokens->count, tiles * tile);
    for (range_t tasks = {0}; tasks.first < task_count; tasks.first += tasks.count) {
        tasks.count = smaller(max_tasks, task_count - tasks.first);
        if (pacer)
            OPSCOPE_TRY(pacer->reserve(pacer, recording->pipeline,
                                       (double)tiles * tile_work(recording), &tasks.count));
        OPSCOPE_TRY(dispatch(recording, *tokens, tasks));
    }
    return OPSCOPE_OK;
}

opscope_status opscope_vulkan_launch(const opscope_op *op, const opscope_grid *grid,
                                     const opscope_args *args) {
    recording_t recording = describe_step(op, grid, args);
    const vulkan_session_t *session = recording.session;
    if (!args->stream)
        return OPSCOPE_FAIL(OPSCOPE_INVALID_ARGUMENT, "the stream must be a VkCommandBuffer");
    if (!args->descriptor_pool && !(session->properties.features & OPSCOPE_VULKAN_PUSH_DESCRIPTORS))
        return OPSCOPE_FAIL(OPSCOPE_INVALID_ARGUMENT,
                            "give a descriptor_pool, or bind with OPSCOPE_VULKAN_PUSH_DESCRIPTORS");
    size_t max_tokens, max_tasks;
    OPSCOPE_TRY(dispatch_limits(&recording, &max_tokens, &max_tasks));
    for (range_t tokens = {0}; tokens.first < args->m; tokens.first += tokens.count) {
        tokens.count = smaller(max_tokens, args->m - tokens.first);
        OPSCOPE_TRY(dispatch_tasks(&recording, &tokens, max_tasks));
    }
    return OPSCOPE_OK;
}
