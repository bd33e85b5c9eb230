/* An executor that runs only some of a step's tasks, and scales up their time. The tasks of a step
 * all cost the same. */
#include "device/cpu/partial_call.h"

#include "device/cpu/meter.h"

typedef struct {
    opscope_session session; /* first, so that op->session points to this struct */
    n_range_t range;
    meter_t *meter;
} partial_session_t;

/* Each thread runs an equal range of tasks, which is timed by itself. Waiting for the last thread
 * would weigh far more in a partial call than in a whole one. */
typedef struct {
    opscope_cpu_kernel *kernel;
    const struct opscope_launch *launch;
    size_t first, per_thread;
} task_ranges_t;

static void run_tasks(void *context, size_t thread) {
    const task_ranges_t *ranges = context;
    const size_t first = ranges->first + thread * ranges->per_thread;
    ranges->kernel(ranges->launch, (int64_t)first, (int64_t)(first + ranges->per_thread));
}

static opscope_status launch_partial(const opscope_op *op, const opscope_grid *grid,
                                     const opscope_args *args) {
    const partial_session_t *partial = (const partial_session_t *)op->session;
    const opscope_step *step = op->plans[grid->plan]->steps[grid->step];
    const double tasks = (double)grid->tasks;
    const size_t per_thread = max_size((size_t)(partial->range.width * tasks) / op->threads, 1);
    const size_t taken = per_thread * op->threads;
    if (step->column_tasks == 1 || taken >= grid->tasks) /* such as packing X */
        return opscope_cpu_executor.launch(op, grid, args);
    task_ranges_t ranges = {step->cpu_kernel, &grid->launch.call,
                            min_size((size_t)(partial->range.first * tasks), grid->tasks - taken),
                            per_thread};
    meter_run(partial->meter, op->threads, run_tasks, &ranges, tasks / (double)taken);
    return OPSCOPE_OK;
}

status_t cpu_time_partial_call(const device_context_t *device_context, const opscope_op *op,
                               const opscope_args *args, n_range_t range, double *seconds) {
    static const opscope_executor partial_executor = {.launch = launch_partial};
    meter_t meter;
    partial_session_t partial = {device_context->session, range, &meter};
    partial.session.executor = &partial_executor;
    opscope_op partial_op = *op;
    partial_op.session = &partial.session;
    meter_start(&meter, op, args);
    TRY(status_from_runtime(opscope_matmul(&partial_op, &meter.args)));
    *seconds = meter_seconds(&meter);
    return OK;
}
