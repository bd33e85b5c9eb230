/* Runs a plan's steps on the CPU, sharing their tasks among the caller's threads. */
#include "runtime/cpu.h"
#include "runtime/failure.h"
#include "runtime/model.h"

enum {
    /* About 5 microseconds of multiply-adds: less is not worth handing to another thread. */
    LEAST_CHUNK_WORK = 1 << 17,
    /* More chunks than threads lets a fast thread take over the share of a stalled one. */
    CHUNKS_PER_THREAD = 16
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
} chunked_grid;

static void run_chunk(void *argument, size_t chunk) {
    const chunked_grid *work = argument;
    const size_t tasks = work->grid->tasks;
    work->kernel(&work->grid->call, (int64_t)(tasks * chunk / work->chunks),
                 (int64_t)(tasks * (chunk + 1) / work->chunks));
}

static size_t count_chunks(const opscope_op *op, const opscope_step *step, size_t m, size_t tasks) {
    size_t chunks = (size_t)op->threads * CHUNKS_PER_THREAD;
    const double worthwhile = (double)m * (double)step->work_per_row / (double)LEAST_CHUNK_WORK;
    if (worthwhile < (double)chunks && !op->splits_any_work)
        chunks = (size_t)worthwhile / op->threads * op->threads;
    if (chunks > tasks)
        chunks = tasks;
    return chunks ? chunks : 1;
}

static opscope_status launch(const opscope_op *op, const opscope_grid *grid,
                             const opscope_args *args) {
    const opscope_step *step = op->plans[grid->plan]->steps[grid->step];
    chunked_grid work = {step->cpu_kernel, grid, 1};
    if (args->parallel_for && op->threads > 1)
        work.chunks = count_chunks(op, step, args->m, grid->tasks);
    if (args->parallel_for && work.chunks > 1)
        args->parallel_for(args->parallel_context, work.chunks, run_chunk, &work);
    else
        run_chunk(&work, 0);
    return OPSCOPE_OK;
}

const opscope_executor opscope_cpu_executor = {
    .open = open_cpu, .check_plan = check_plan, .launch = launch};
