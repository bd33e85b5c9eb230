/* Profiles a plan one step at a time, so that reads of the weights are counted for the right
 * step. */
#include "tuner/timing/cuda_profile.h"

typedef struct {
    size_t step, spacing;
    step_profile_t *out;
} step_watch_t;

static bool wants_block(void *context, size_t step, uint64_t block) {
    const step_watch_t *watch = context;
    return step == watch->step && block % watch->spacing == 0;
}

static void record_counters(void *context, size_t step, const ptxsim_counters_t *counters) {
    const step_watch_t *watch = context;
    if (step == watch->step)
        watch->out->counters = *counters;
}

static status_t profile_step(const device_context_t *simulator, const opscope_op *op,
                             const opscope_args *args, size_t number, size_t max_blocks,
                             size_t multiprocessors, step_profile_t *out) {
    const opscope_step *step = op->plans[0]->steps[number];
    const size_t io_elements = (step->input.buffer == OPSCOPE_X ? op->k : 0) +
                               (step->output.buffer == OPSCOPE_Y ? op->n : 0);
    out->m_tiles = divide_up(args->m, step->rows_per_task);
    const size_t tasks = opscope_task_count(step, args->m);
    const opscope_schedule schedule =
        step->flags & OPSCOPE_STEP_PERSISTENT
            ? opscope_schedule_tiles(&step->stream_k, tasks, multiprocessors)
            : (opscope_schedule){tasks, 0};
    out->blocks = opscope_schedule_step(op, step, tasks).blocks;
    out->grid_blocks = schedule.blocks;
    out->busiest_share = opscope_busiest_share(schedule, tasks, multiprocessors);
    out->cuts_tiles = schedule.streamed_tiles;
    out->block_threads = step->block_threads;
    out->shared_bytes = step->shared_bytes;
    out->io_bytes = args->m * io_elements * opscope_type_size((opscope_type)op->plans[0]->io_type);

    step_watch_t watch = {number, divide_up(out->blocks, max_blocks), out};
    const ptxsim_interface_t *counts = device_simulator(simulator);
    counts->take_traffic((uintptr_t)op->weights);
    TRY(cuda_observe_call(simulator, op, args,
                          &(step_observer_t){wants_block, record_counters, &watch}));
    out->weight_traffic = counts->take_traffic((uintptr_t)op->weights);
    if (out->counters.blocks == 0)
        out->blocks = 0;
    return OK;
}

status_t profile_plan(const device_context_t *simulator, const opscope_op *op,
                      const library_plan_t *plan, size_t m, size_t max_blocks,
                      plan_profile_t *out) {
    if (!device_simulator(simulator))
        return FAIL(UNAVAILABLE, "only the simulator can profile a kernel");
    const plan_descriptor_t *descriptor = &plan->generated.descriptor;
    const size_t element = opscope_type_size(descriptor->io_type);
    SCOPED(guarded_buffer_free) guarded_buffer_t x = {0};
    SCOPED(guarded_buffer_free) guarded_buffer_t y = {0};
    SCOPED(guarded_buffer_free) guarded_buffer_t workspace = {0};
    TRY(guarded_buffer_create(simulator, NULL, m * op->k * element, FOR_INPUT, &x));
    TRY(guarded_buffer_create(simulator, NULL, m * op->n * element, FOR_SCRATCH, &y));
    /* Zeroed, because blocks will read what skipped ones would have written. */
    TRY(guarded_buffer_create(simulator, NULL, opscope_workspace_size(op, m), FOR_OUTPUT,
                              &workspace));
    const opscope_args args = device_call_args(simulator, m, &x, &y, &workspace);

    opscope_op tile_by_tile = *op;
    tile_by_tile.keeps_tiles_apart = true;
    *out = (plan_profile_t){.step_count = descriptor->step_count};
    for (size_t i = 0; i < out->step_count; i++) {
        TRY(cuda_object_resources(&plan->objects[descriptor->units[i]], descriptor->symbols[i],
                                  &out->steps[i].resources));
        TRY(profile_step(simulator, &tile_by_tile, &args, i, max_blocks,
                         plan->arch->gpu->multiprocessors, &out->steps[i]));
    }
    return OK;
}
