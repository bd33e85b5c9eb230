/* Records a step. It is one dispatch, unless a buffer is longer than a descriptor reaches or the
 * grid larger than the device or a pacer takes: then it is cut between tokens, and between strips.
 */
#include "runtime/failure.h"
#include "runtime/vulkan_session.h"

enum { WITH_ADDEND = 1, CALL_BIAS = 2, ACCUMULATES = 4 };
enum { STRIP_ROWS = 16 };

/* Runs of `length` bytes, `pitch` apart: tokens, or strips. */
typedef struct {
    VkBuffer buffer;
    size_t offset, pitch, length;
} series_t;

typedef struct {
    const vulkan_session_t *session;
    const opscope_step *step;
    vulkan_pipeline_t *pipeline;
    const opscope_args *args;
    series_t buffers[BINDINGS];
    size_t strips, task_strips;
    vulkan_constants_t constants;
    bool has_predecessor; /* in this call */
} recording_t;

/* Tokens or tasks. */
typedef struct {
    size_t first, count;
} run_t;

static series_t tokens_of(const opscope_op *op, const opscope_plan *plan,
                          const opscope_view *view) {
    const size_t element = opscope_type_size((opscope_type)plan->io_type);
    series_t out = {(VkBuffer)view->start.handle, view->start.offset, view->stride, view->stride};
    if (view->buffer == OPSCOPE_X || view->buffer == OPSCOPE_Y) {
        out.pitch *= element;
        out.length = (view->buffer == OPSCOPE_X ? op->k : op->n) * element;
    }
    return out;
}

static recording_t describe(const opscope_op *op, const opscope_grid *grid,
                            const opscope_args *args) {
    const opscope_plan *plan = op->plans[grid->plan];
    const opscope_step *step = plan->steps[grid->step];
    const vulkan_memory_t *weights = op->weights;
    const uint64_t *given = step->constants;
    const size_t header_at = weights->offset + step->weights_offset;
    const size_t header = given[OPSCOPE_VULKAN_HEADER_BYTES], rows = given[OPSCOPE_VULKAN_ROWS];
    const size_t task_strips = given[OPSCOPE_VULKAN_TASK_STRIPS];
    const size_t strip = task_strips ? given[OPSCOPE_VULKAN_STRIP_BYTES] : 0;
    const bool writes_y = grid->output.buffer == OPSCOPE_Y;
    const size_t bias = writes_y && args->bias.handle ? rows * sizeof(float) : 0;
    return (recording_t){op->session->state,
                         step,
                         opscope_vulkan_pipeline(op, grid->plan, grid->step),
                         args,
                         {[BIND_STRIPS] = {weights->buffer, header_at + header, strip, strip},
                          [BIND_HEADER] = {weights->buffer, header_at, 0, header},
                          [BIND_INPUT] = tokens_of(op, plan, &grid->input),
                          [BIND_OUTPUT] = tokens_of(op, plan, &grid->output),
                          [BIND_ADDEND] = tokens_of(op, plan, &grid->addend),
                          [BIND_BIAS] = {(VkBuffer)args->bias.handle, args->bias.offset, 0, bias}},
                         (rows + STRIP_ROWS - 1) / STRIP_ROWS,
                         task_strips,
                         {.extras = (grid->addend.buffer ? WITH_ADDEND : 0u) |
                                    (bias ? CALL_BIAS : 0u) |
                                    (writes_y && args->accumulate ? ACCUMULATES : 0u),
                          .cols = (uint32_t)given[OPSCOPE_VULKAN_COLS],
                          .rows = (uint32_t)rows,
                          .splits = (uint32_t)given[OPSCOPE_VULKAN_SPLITS],
                          .strip_bytes = (uint32_t)strip},
                         !grid->is_first};
}

/* How many runs one descriptor reaches, wherever they begin. */
static size_t reach(const vulkan_session_t *self, const series_t *subject) {
    const size_t room = self->max_binding_bytes - DESCRIPTOR_ALIGNMENT - self->extra_bound_bytes;
    if (subject->length > room)
        return 0;
    return subject->pitch ? (room - subject->length) / subject->pitch + 1 : SIZE_MAX;
}

/* Kernels use whole words. An unused binding must still be valid, so it gets some weights. */
static VkDescriptorBufferInfo window(recording_t *job, size_t binding, run_t part) {
    const series_t *subject = &job->buffers[binding];
    if (!subject->length)
        return (VkDescriptorBufferInfo){job->buffers[BIND_HEADER].buffer, 0, 16};
    const size_t start = subject->offset + part.first * subject->pitch;
    const size_t lead = start % DESCRIPTOR_ALIGNMENT;
    const size_t end = lead + (part.count - 1) * subject->pitch + subject->length;
    job->constants.starts[binding] = (uint32_t)lead;
    return (VkDescriptorBufferInfo){
        subject->buffer, start - lead,
        (end + 3) / 4 * 4 + (binding >= BIND_INPUT ? job->session->extra_bound_bytes : 0)};
}

static opscope_status bind_windows(const recording_t *job, const VkDescriptorBufferInfo *windows) {
    const vulkan_session_t *self = job->session;
    const vulkan_driver_t *vk = &self->driver;
    const bool pushes = self->properties.features & OPSCOPE_VULKAN_PUSH_DESCRIPTORS;
    const VkDescriptorSetAllocateInfo one_set = {
        .sType = VK_STRUCTURE_TYPE_DESCRIPTOR_SET_ALLOCATE_INFO,
        .descriptorPool = (VkDescriptorPool)job->args->descriptor_pool,
        .descriptorSetCount = 1,
        .pSetLayouts = &self->set_layout};
    VkDescriptorSet set = VK_NULL_HANDLE;
    if (!pushes)
        OPSCOPE_TRY(opscope_vulkan_check(vk->vkAllocateDescriptorSets(self->device, &one_set, &set),
                                         "take a descriptor set"));
    VkWriteDescriptorSet writes[BINDINGS];
    for (uint32_t i = 0; i < BINDINGS; i++)
        writes[i] = (VkWriteDescriptorSet){.sType = VK_STRUCTURE_TYPE_WRITE_DESCRIPTOR_SET,
                                           .dstSet = set,
                                           .dstBinding = i,
                                           .descriptorCount = 1,
                                           .descriptorType = VK_DESCRIPTOR_TYPE_STORAGE_BUFFER,
                                           .pBufferInfo = &windows[i]};
    if (pushes) {
        vk->vkCmdPushDescriptorSetKHR(job->args->stream, VK_PIPELINE_BIND_POINT_COMPUTE,
                                      self->pipeline_layout, 0, BINDINGS, writes);
    } else {
        vk->vkUpdateDescriptorSets(self->device, BINDINGS, writes, 0, NULL);
        vk->vkCmdBindDescriptorSets(job->args->stream, VK_PIPELINE_BIND_POINT_COMPUTE,
                                    self->pipeline_layout, 0, 1, &set, 0, NULL);
    }
    return OPSCOPE_OK;
}

static opscope_status dispatch(recording_t *job, run_t tokens, run_t tasks) {
    const vulkan_session_t *self = job->session;
    const size_t first_strip = tasks.first * job->task_strips;
    const run_t strips = {first_strip,
                          smaller(tasks.count * job->task_strips, job->strips - first_strip)};
    /* A step's pieces never write the same bytes, but their descriptors overlap. */
    if (job->has_predecessor)
        opscope_vulkan_barrier(self, job->args->stream);
    job->has_predecessor = true;
    self->driver.vkCmdBindPipeline(job->args->stream, VK_PIPELINE_BIND_POINT_COMPUTE,
                                   job->pipeline->handle);
    VkDescriptorBufferInfo windows[BINDINGS];
    for (size_t i = 0; i < BINDINGS; i++)
        windows[i] = window(job, i, i == BIND_STRIPS ? strips : tokens);
    OPSCOPE_TRY(bind_windows(job, windows));

    /* A stride that does not fit belongs to a piece of one token, which never uses it. */
    vulkan_constants_t *constants = &job->constants;
    constants->tokens = (uint32_t)tokens.count;
    constants->first_task = (uint32_t)tasks.first;
    constants->input_stride = (uint32_t)job->buffers[BIND_INPUT].pitch;
    constants->output_stride = (uint32_t)job->buffers[BIND_OUTPUT].pitch;
    constants->addend_stride = (uint32_t)job->buffers[BIND_ADDEND].pitch;
    self->driver.vkCmdPushConstants(job->args->stream, self->pipeline_layout,
                                    VK_SHADER_STAGE_COMPUTE_BIT, 0, sizeof *constants, constants);
    self->driver.vkCmdDispatch(job->args->stream, (uint32_t)tasks.count,
                               (uint32_t)((tokens.count - 1) / job->step->rows_per_task + 1),
                               job->task_strips ? constants->splits : 1);
    return OPSCOPE_OK;
}

void opscope_vulkan_barrier(const vulkan_session_t *self, VkCommandBuffer commands) {
    const VkMemoryBarrier barrier = {.sType = VK_STRUCTURE_TYPE_MEMORY_BARRIER,
                                     .srcAccessMask = VK_ACCESS_SHADER_WRITE_BIT,
                                     .dstAccessMask =
                                         VK_ACCESS_SHADER_READ_BIT | VK_ACCESS_SHADER_WRITE_BIT};
    self->driver.vkCmdPipelineBarrier(commands, VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT,
                                      VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT, 0, 1, &barrier, 0, NULL,
                                      0, NULL);
}

/* The most tokens and tasks that one dispatch can take. */
static opscope_status measure_pieces(const recording_t *job, size_t *tokens, size_t *tasks) {
    const vulkan_session_t *self = job->session;
    const size_t tile = job->step->rows_per_task, strips = reach(self, &job->buffers[BIND_STRIPS]);
    *tokens = self->max_workgroups * tile;
    for (size_t i = BIND_HEADER; i < BINDINGS; i++)
        *tokens = smaller(*tokens, reach(self, &job->buffers[i]));
    if (*tokens > tile)
        *tokens -= *tokens % tile;
    *tasks = self->max_workgroups;
    if (job->task_strips && strips < job->strips)
        *tasks = smaller(*tasks, strips / job->task_strips);
    if (*tokens && *tasks)
        return OPSCOPE_OK;
    return OPSCOPE_FAIL(OPSCOPE_UNSUPPORTED,
                        "%s is larger than the %zu bytes that %s binds at once; split the tensor",
                        *tokens ? "one tile's rows of W" : "one row of X or Y",
                        self->max_binding_bytes, self->properties.core.deviceName);
}

/* Of one task on one tile of tokens. A step that does not multiply passes over X or over Y. */
static double tile_work(const recording_t *job) {
    const vulkan_constants_t *shape = &job->constants;
    const double of_token = job->task_strips ? (double)(job->task_strips * STRIP_ROWS) * shape->cols
                                             : (shape->cols + (double)shape->rows * shape->splits) /
                                                   (double)job->step->column_tasks;
    return (double)job->step->rows_per_task * of_token;
}

/* Records every task for as many of `tokens` as the pacer allows, and lowers their count to that.
 */
static opscope_status dispatch_tasks(recording_t *job, run_t *tokens, size_t max_tasks) {
    vulkan_pacer_t *pacer = job->session->pacer;
    const size_t tile = job->step->rows_per_task, task_count = job->step->column_tasks;
    size_t tiles = (tokens->count - 1) / tile + 1;
    if (pacer)
        tiles = pacer->tasks_that_fit(pacer, job->pipeline, tile_work(job), tiles);
    tokens->count = smaller(tokens->count, tiles * tile);
    for (run_t tasks = {0}; tasks.first < task_count; tasks.first += tasks.count) {
        tasks.count = smaller(max_tasks, task_count - tasks.first);
        if (pacer)
            OPSCOPE_TRY(
                pacer->reserve(pacer, job->pipeline, (double)tiles * tile_work(job), &tasks.count));
        OPSCOPE_TRY(dispatch(job, *tokens, tasks));
    }
    return OPSCOPE_OK;
}

opscope_status opscope_vulkan_launch(const opscope_op *op, const opscope_grid *grid,
                                     const opscope_args *args) {
    recording_t job = describe(op, grid, args);
    const vulkan_session_t *self = job.session;
    if (!args->stream)
        return OPSCOPE_FAIL(OPSCOPE_INVALID_ARGUMENT, "the stream must be a VkCommandBuffer");
    if (!args->descriptor_pool && !(self->properties.features & OPSCOPE_VULKAN_PUSH_DESCRIPTORS))
        return OPSCOPE_FAIL(OPSCOPE_INVALID_ARGUMENT,
                            "give a descriptor_pool, or bind with OPSCOPE_VULKAN_PUSH_DESCRIPTORS");
    size_t max_tokens, max_tasks;
    OPSCOPE_TRY(measure_pieces(&job, &max_tokens, &max_tasks));
    for (run_t tokens = {0}; tokens.first < args->m; tokens.first += tokens.count) {
        tokens.count = smaller(max_tokens, args->m - tokens.first);
        OPSCOPE_TRY(dispatch_tasks(&job, &tokens, max_tasks));
    }
    return OPSCOPE_OK;
}
