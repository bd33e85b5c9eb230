/* Runs a plan's steps on the CPU, sharing their tasks among the caller's threads. */
#include <math.h>

#include "runtime/cpu.h"
#include "runtime/failure.h"
#include "runtime/model.h"
#include "runtime/pool.h"

enum {
    /* 2 to 5 microseconds of multiply-adds: less is not worth handing to another thread. */
    MIN_CHUNK_WORK = 1 << 17,
    /* A step with fewer such chunks than this is over before a sleeping thread can help. */
    SHORT_JOB_CHUNKS = 8,
    /* Threads finish within one chunk of each other. */
    CHUNKS_PER_THREAD = 32
};

static opscope_status open_cpu(const opscope_device *device, const char *driver,
                               opscope_session *out) {
    (void)driver;
    out->features = opscope_cpu_features();
    out->threads = device->threads ? device->threads : opscope_cpu_count();
    return OPSCOPE_OK;
}

static opscope_status check_plan(const opscope_session *session, const opscope_plan *plan) {
    if (plan->features & ~session->features)
        return OPSCOPE_FAIL(OPSCOPE_UNSUPPORTED,
                            "the kernels need %s, which this CPU lacks; generate them again here",
                            plan->arch);
    return OPSCOPE_OK;
}

typedef struct {
    opscope_cpu_kernel *kernel;
    const opscope_grid *grid;
    size_t chunks;
} chunked_grid_t;

static void run_chunk(void *argument, size_t chunk) {
    const chunked_grid_t *chunked = argument;
    const size_t tasks = chunked->grid->tasks;
    chunked->kernel(&chunked->grid->launch.call, (int64_t)(tasks * chunk / chunked->chunks),
                    (int64_t)(tasks * (chunk + 1) / chunked->chunks));
}

/* The same number of chunks for each thread, unless there are fewer chunks than threads. */
static size_t count_chunks(size_t threads, double useful_chunks, size_t tasks) {
    size_t chunks = threads * CHUNKS_PER_THREAD;
    if (useful_chunks < (double)chunks)
        chunks = (size_t)useful_chunks;
    if (chunks > threads)
        chunks -= chunks % threads;
    return chunks < tasks ? chunks : tasks;
}

static opscope_status launch(const opscope_op *op, const opscope_grid *grid,
                             const opscope_args *args) {
    const opscope_step *step = op->plans[grid->plan]->steps[grid->step];
    const double useful_chunks =
        op->splits_any_work ? INFINITY
                            : (double)args->m * (double)step->work_per_row / (double)MIN_CHUNK_WORK;
    chunked_grid_t chunked = {step->cpu_kernel, grid,
                              count_chunks(op->threads, useful_chunks, grid->tasks)};
    if (!args->parallel_for || op->threads < 2 || chunked.chunks < 2)
        step->cpu_kernel(&grid->launch.call, 0, (int64_t)grid->tasks);
    else if (args->parallel_for == opscope_pool_run && useful_chunks < (double)SHORT_JOB_CHUNKS)
        opscope_pool_run_short(args->parallel_context, chunked.chunks, run_chunk, &chunked);
    else
        args->parallel_for(args->parallel_context, chunked.chunks, run_chunk, &chunked);
    return OPSCOPE_OK;
}

/* Guided self-scheduling: long ranges first, which keep the streams of weights unbroken, then ever
 * shorter ones, so that the threads finish together. */
static bool claim_tasks(size_t *next_task, size_t tasks, size_t threads, size_t min_tasks,
                        size_t *first, size_t *last) {
    *first = __atomic_load_n(next_task, __ATOMIC_RELAXED);
    do {
        if (*first >= tasks)
            return false;
        const size_t left = tasks - *first, guided = left / (2 * threads);
        const size_t wanted = guided > min_tasks ? guided : min_tasks;
        *last = *first + (wanted < left ? wanted : left);
    } while (!__atomic_compare_exchange_n(next_task, first, *last, true, __ATOMIC_RELAXED,
                                          __ATOMIC_RELAXED));
    return true;
}

void opscope_cpu_launch_share(const opscope_op *op, const opscope_grid *grid,
                              const opscope_share *share, size_t *next_task) {
    const opscope_step *step = op->plans[grid->plan]->steps[grid->step];
    size_t first = grid->tasks * share->index / share->count;
    size_t last = grid->tasks * (share->index + 1) / share->count;
    if (!next_task) {
        if (first < last)
            step->cpu_kernel(&grid->launch.call, (int64_t)first, (int64_t)last);
        return;
    }
    const double work = (double)grid->launch.call.m * (double)step->work_per_row;
    const size_t min_tasks = (size_t)((double)grid->tasks * (double)MIN_CHUNK_WORK / work) + 1;
    while (claim_tasks(next_task, grid->tasks, share->count, min_tasks, &first, &last))
        step->cpu_kernel(&grid->launch.call, (int64_t)first, (int64_t)last);
}

const opscope_executor opscope_cpu_executor = {
    .open = open_cpu, .check_plan = check_plan, .launch = launch};
