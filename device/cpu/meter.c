/* Wraps a call's parallel_for, and times each task. */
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

double meter_seconds(const meter_t *meter) {
    return meter->seconds + thread_cpu_seconds() - meter->resumed;
}

void meter_run(meter_t *meter, size_t count, opscope_task *task, void *argument, double weight) {
    timed_job_t job = {task, argument, 0};
    meter->seconds = meter_seconds(meter);
    meter->original.parallel_for(meter->original.parallel_context, count, time_task, &job);
    const double task_seconds = 1e-9 * (double)job.nanoseconds / (double)count;
    meter->seconds += weight * task_seconds * (double)divide_up(count, meter->threads);
    meter->resumed = thread_cpu_seconds();
}

static void run_metered(void *context, size_t count, opscope_task *task, void *argument) {
    meter_run(context, count, task, argument, 1);
}

static size_t usable_cpus(void) {
    static atomic_size_t count; /* cached, since finding it reads files */
    if (!count)
        count = opscope_cpu_count();
    return count;
}

void meter_start(meter_t *out, const opscope_op *op, const opscope_args *args) {
    *out = (meter_t){
        .args = *args, .original = *args, .threads = min_size(op->threads, usable_cpus())};
    out->args.parallel_for = run_metered;
    out->args.parallel_context = out;
    out->resumed = thread_cpu_seconds();
}
