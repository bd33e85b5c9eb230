/* An executor that runs only some of a step's tasks, which are all alike, and scales their time. */
#include "device/cpu/partial_call.h"

#include "device/cpu/meter.h"

typedef struct {
    opscope_session session; /* first, so that an operation leads back here */
    n_range_t span;
    meter_t *clock;
} slicer_t;

/* Each thread has an equal run of tasks, which is timed alone. Waiting for the last thread would
 * weigh far more in a slice than in a call. */
typedef struct {
    opscope_cpu_kernel *kernel;
    const struct opscope_launch *launch;
    size_t first, each;
} task_runs_t;

static void run_tasks(void *context, size_t thread) {
    const task_runs_t *runs = context;
    const size_t first = runs->first + thread * runs->each;
    runs->kernel(runs->launch, (int64_t)first, (int64_t)(first + runs->each));
}

static opscope_status launch_slice(const opscope_op *op, const opscope_grid *grid,
                                   const opscope_args *args) {
    const slicer_t *self = (const slicer_t *)op->session;
    const opscope_step *step = op->plans[grid->plan]->steps[grid->step];
    const double tasks = (double)grid->tasks;
    const size_t each = max_size((size_t)(self->span.width * tasks) / op->threads, 1);
    const size_t taken = each * op->threads;
    if (step->column_tasks == 1 || taken >= grid->tasks) /* such as preparing X */
        return opscope_cpu_executor.launch(op, grid, args);
    task_runs_t runs = {step->cpu_kernel, &grid->call,
                        min_size((size_t)(self->span.first * tasks), grid->tasks - taken), each};
    meter_run(self->clock, op->threads, run_tasks, &runs, tasks / (double)taken);
    return OPSCOPE_OK;
}

status_t cpu_time_partial_call(const device_context_t *self, const opscope_op *op,
                               const opscope_args *args, n_range_t span, double *seconds) {
    static const opscope_executor slicing = {.launch = launch_slice};
    meter_t clock;
    slicer_t stand_in = {self->session, span, &clock};
    stand_in.session.executor = &slicing;
    opscope_op sliced = *op;
    sliced.session = &stand_in.session;
    meter_start(&clock, op, args);
    TRY(status_from_runtime(opscope_matmul(&sliced, &clock.args)));
    *seconds = meter_seconds(&clock);
    return OK;
}
