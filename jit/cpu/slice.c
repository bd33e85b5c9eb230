/* An executor that runs only some of a step's tasks, which are all alike, and scales their time. */
#include "jit/cpu/slice.h"

#include <stdatomic.h>

#include "base/clock.h"

typedef struct {
    opscope_session session; /* first, so that an operation leads back here */
    row_span span;
    double *seconds;
} slicer;

/* Each thread has an equal run of tasks and times it alone. Waiting for the last thread would
 * weigh far more in a slice than in a call. */
typedef struct {
    opscope_cpu_kernel *kernel;
    const struct opscope_launch *launch;
    size_t first, each;
    atomic_uint_fast64_t nanoseconds;
} task_runs;

static void time_run(void *context, size_t thread) {
    task_runs *runs = context;
    const size_t first = runs->first + thread * runs->each;
    const double start = clock_seconds();
    runs->kernel(runs->launch, (int64_t)first, (int64_t)(first + runs->each));
    runs->nanoseconds += (uint64_t)(1e9 * (clock_seconds() - start));
}

static opscope_status launch_slice(const opscope_op *op, const opscope_grid *grid,
                                   const opscope_args *args) {
    const slicer *self = (const slicer *)op->session;
    const opscope_step *step = op->plans[grid->plan]->steps[grid->step];
    const double tasks = (double)grid->tasks;
    const size_t each = max_size((size_t)(self->span.width * tasks) / op->threads, 1);
    const size_t taken = each * op->threads;
    if (step->column_tasks == 1 || taken >= grid->tasks) { /* such as preparing X */
        const double start = clock_seconds();
        const opscope_status outcome = opscope_cpu_executor.launch(op, grid, args);
        *self->seconds += clock_seconds() - start;
        return outcome;
    }
    task_runs runs = {step->cpu_kernel, &grid->call,
                      min_size((size_t)(self->span.first * tasks), grid->tasks - taken), each, 0};
    args->parallel_for(args->parallel_context, op->threads, time_run, &runs);
    *self->seconds += 1e-9 * (double)runs.nanoseconds / op->threads * tasks / (double)taken;
    return OPSCOPE_OK;
}

status cpu_time_slice(const machine *self, const opscope_op *op, const opscope_args *args,
                      row_span span, double *seconds) {
    static const opscope_executor slicing = {.launch = launch_slice};
    slicer stand_in = {self->session, span, seconds};
    stand_in.session.executor = &slicing;
    opscope_op sliced = *op;
    sliced.session = &stand_in.session;
    *seconds = 0;
    return from_runtime(opscope_matmul(&sliced, args));
}
