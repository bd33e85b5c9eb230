/* Stands between the runtime and the thread pool, and times each task. */
#include "device/cpu/meter.h"

#include <stdatomic.h>

#include "base/thread_clock.h"
#include "runtime/cpu.h"

typedef struct {
    opscope_task *task;
    void *argument;
    atomic_uint_fast64_t nanoseconds;
} timed_job_t;

static void time_task(void *context, size_t index) {
    timed_job_t *job = context;
    const double start = thread_cpu_seconds();
    job->task(job->argument, index);
    job->nanoseconds += (uint64_t)(1e9 * (thread_cpu_seconds() - start));
}

double meter_seconds(const meter_t *self) {
    return self->seconds + thread_cpu_seconds() - self->resumed;
}

void meter_run(meter_t *self, size_t count, opscope_task *task, void *argument, double weight) {
    timed_job_t job = {task, argument, 0};
    self->seconds = meter_seconds(self);
    self->original.parallel_for(self->original.parallel_context, count, time_task, &job);
    const double task_seconds = 1e-9 * (double)job.nanoseconds / (double)count;
    self->seconds += weight * task_seconds * (double)divide_up(count, self->threads);
    self->resumed = thread_cpu_seconds();
}

static void run_whole(void *context, size_t count, opscope_task *task, void *argument) {
    meter_run(context, count, task, argument, 1);
}

static size_t usable_cpus(void) {
    static atomic_size_t count; /* finding it reads files */
    if (!count)
        count = opscope_cpu_count();
    return count;
}

void meter_start(meter_t *out, const opscope_op *op, const opscope_args *args) {
    *out = (meter_t){
        .args = *args, .original = *args, .threads = min_size(op->threads, usable_cpus())};
    out->args.parallel_for = run_whole;
    out->args.parallel_context = out;
    out->resumed = thread_cpu_seconds();
}
