/* Executes a plan on the CPU. */
#include "runtime/model.h"
#include "runtime/sized.h"

enum {
    WORKSPACE_ALIGNMENT = 64,
    /* About 5 microseconds of multiply-adds: less is not worth handing to another thread. */
    LEAST_CHUNK_WORK = 1 << 17,
    /* More chunks than threads lets a fast thread take over the share of a stalled one. */
    CHUNKS_PER_THREAD = 16
};

static size_t divide_up(size_t count, size_t unit) {
    return count / unit + (count % unit != 0);
}

const opscope_plan *opscope_plan_for(const opscope_op *op, size_t m) {
    size_t i = 0;
    while (i + 1 < op->plan_count && m > op->plans[i]->largest_m)
        i++;
    return op->plans[i];
}

size_t opscope_workspace_size(const opscope_op *op, size_t m) {
    size_t largest = 0;
    for (size_t i = 0; op && m > 0 && i < op->plan_count; i++) {
        const opscope_plan *plan = op->plans[i];
        size_t size;
        if (__builtin_mul_overflow(divide_up(m, plan->row_multiple),
                                   plan->row_multiple * plan->workspace_per_row, &size) ||
            __builtin_add_overflow(size, WORKSPACE_ALIGNMENT - 1, &size))
            return SIZE_MAX;
        if (size > largest)
            largest = size;
    }
    return largest;
}

typedef struct {
    opscope_cpu_kernel *kernel;
    struct opscope_launch launch;
    size_t tasks, chunks;
} grid;

static void run_chunk(void *argument, size_t chunk) {
    const grid *work = argument;
    work->kernel(&work->launch, (int64_t)(work->tasks * chunk / work->chunks),
                 (int64_t)(work->tasks * (chunk + 1) / work->chunks));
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

static char *address(opscope_buffer buffer) {
    return buffer.pointer ? (char *)buffer.pointer + buffer.offset : NULL;
}

typedef struct {
    char *start;
    size_t stride;
} view;

static view locate(opscope_slice slice, const opscope_plan *plan, const opscope_args *args) {
    if (slice.buffer == OPSCOPE_X)
        return (view){address(args->x), args->x_stride};
    if (slice.buffer == OPSCOPE_Y)
        return (view){address(args->y), args->y_stride};
    if (slice.buffer != OPSCOPE_WORKSPACE)
        return (view){NULL, 0};
    char *workspace = address(args->workspace);
    workspace += -(uintptr_t)workspace % WORKSPACE_ALIGNMENT;
    const size_t rows = divide_up(args->m, plan->row_multiple) * plan->row_multiple;
    return (view){workspace + slice.offset_per_row * rows, slice.stride};
}

static void run_step(const opscope_op *op, const opscope_plan *plan, const opscope_step *step,
                     const opscope_args *args) {
    const view input = locate(step->input, plan, args), output = locate(step->output, plan, args);
    grid work = {.kernel = step->cpu_kernel,
                 .launch = {.weights = (const char *)op->weights + step->weights_offset,
                            .input = input.start,
                            .output = output.start,
                            .addend = (const float *)locate(step->addend, plan, args).start,
                            .m = (int64_t)args->m,
                            .input_stride = (int64_t)input.stride,
                            .output_stride = (int64_t)output.stride},
                 .tasks = divide_up(args->m, step->rows_per_task) * step->column_tasks,
                 .chunks = 1};
    if (step->output.buffer == OPSCOPE_Y) {
        work.launch.bias = (const float *)address(args->bias);
        work.launch.accumulate = args->accumulate != 0;
    }
    if (args->parallel_for && op->threads > 1)
        work.chunks = count_chunks(op, step, args->m, work.tasks);
    if (args->parallel_for && work.chunks > 1)
        args->parallel_for(args->parallel_context, work.chunks, run_chunk, &work);
    else
        run_chunk(&work, 0);
}

static opscope_status check_arguments(const opscope_op *op, const opscope_plan *plan,
                                      const opscope_args *args) {
    if (!args->x.pointer || !args->y.pointer || !args->workspace.pointer)
        return OPSCOPE_FAIL(OPSCOPE_INVALID_ARGUMENT, "x, y and the workspace must not be null");
    if (args->x_stride < op->cols || args->y_stride < op->rows)
        return OPSCOPE_FAIL(OPSCOPE_INVALID_ARGUMENT,
                            "x_stride must be at least %zu and y_stride at least %zu", op->cols,
                            op->rows);
    const size_t element = opscope_type_size((opscope_type)plan->io_type);
    if (((uintptr_t)address(args->x) | (uintptr_t)address(args->y)) % element ||
        (uintptr_t)address(args->bias) % sizeof(float))
        return OPSCOPE_FAIL(OPSCOPE_INVALID_ARGUMENT,
                            "x, y and the bias must be aligned to their elements");
    const size_t widest = args->x_stride > args->y_stride ? args->x_stride : args->y_stride;
    if (args->m > PTRDIFF_MAX / element / widest)
        return OPSCOPE_FAIL(OPSCOPE_INVALID_ARGUMENT,
                            "%zu rows of %zu elements cannot be addressed", args->m, widest);
    return OPSCOPE_OK;
}

opscope_status opscope_matmul(const opscope_op *op, const opscope_args *given) {
    if (!op || !given)
        return OPSCOPE_FAIL(OPSCOPE_INVALID_ARGUMENT, "opscope_matmul was given a null %s",
                            op ? "argument struct" : "operation");
    opscope_args args;
    opscope_status status = read_sized(&args, sizeof args, given,
                                       SIZE_THROUGH(opscope_args, accumulate), "opscope_args");
    if (status != OPSCOPE_OK || args.m == 0)
        return status;
    if (!args.x_stride)
        args.x_stride = op->cols;
    if (!args.y_stride)
        args.y_stride = op->rows;

    const opscope_plan *plan = opscope_plan_for(op, args.m);
    status = check_arguments(op, plan, &args);
    for (size_t i = 0; status == OPSCOPE_OK && i < plan->step_count; i++)
        run_step(op, plan, plan->steps[i], &args);
    return status;
}
