/* Checks a call, and turns its plan into launches for the device's executor. */
#include "runtime/open_plans.h"
#include "runtime/panel_shape.h"
#include "runtime/sized.h"

enum { WORKSPACE_ALIGNMENT = 64, REALIGNMENT = 16 };

/* A CPU's workspace ends with a task counter for each step, for opscope_matmul_share. */
enum { COUNTER_BYTES = 64 };

size_t opscope_plan_for(const opscope_op *op, size_t m) {
    size_t i = 0;
    while (i + 1 < op->plan_count && m > op->plans[i]->largest_m)
        i++;
    return i;
}

/* For verification, three blocks stream two tiles, so that the middle one has a part of each. */
opscope_schedule opscope_schedule_step(const opscope_op *op, const opscope_step *step,
                                       size_t tasks) {
    const opscope_stream_k *stream_k = &step->stream_k;
    const uint64_t multiprocessors = op->session->multiprocessors;
    if (!(step->flags & OPSCOPE_STEP_PERSISTENT))
        return (opscope_schedule){tasks, 0};
    if (op->keeps_tiles_apart)
        return opscope_split_tiles(stream_k, tasks, multiprocessors);
    if (!op->splits_any_work)
        return opscope_schedule_tiles(stream_k, tasks, multiprocessors);
    const uint64_t streamed = stream_k->max_splits > 1 ? schedule_min(tasks, 2) : 0,
                   most = opscope_max_streaming_blocks(stream_k, tasks, multiprocessors);
    return (opscope_schedule){
        schedule_min(schedule_min(most, 3), streamed ? streamed * stream_k->k_tiles : tasks),
        streamed};
}

/* What follows the tokens' share of the workspace. Steps run in turn, so they all use the same. */
static size_t fixed_workspace(const opscope_op *op, const opscope_plan *plan, size_t m) {
    size_t largest = plan->target == OPSCOPE_CPU && plan->workspace_per_row ? COUNTER_BYTES : 0;
    for (size_t i = 0; i < plan->step_count; i++) {
        const opscope_step *step = plan->steps[i];
        if (!(step->flags & OPSCOPE_STEP_PERSISTENT))
            continue;
        const size_t size =
            step->stream_k.bytes_per_block *
            opscope_max_streaming_blocks(&step->stream_k, opscope_task_count(step, m),
                                         op->session->multiprocessors);
        largest = size > largest ? size : largest;
    }
    return largest;
}

static size_t plan_workspace(const opscope_op *op, const opscope_plan *plan, size_t m) {
    size_t size;
    if (m == 0)
        return 0;
    if (__builtin_mul_overflow(opscope_divide_up(m, plan->row_multiple),
                               plan->row_multiple * plan->workspace_per_row, &size))
        return SIZE_MAX;
    if (__builtin_add_overflow(size, fixed_workspace(op, plan, m), &size) ||
        (size && __builtin_add_overflow(size, WORKSPACE_ALIGNMENT - 1, &size)))
        return SIZE_MAX;
    return size;
}

/* A plan for small M can need much workspace per token, so each plan counts only up to the M that
 * it serves. */
size_t opscope_workspace_size(const opscope_op *op, size_t m) {
    if (!op)
        return 0;
    const size_t last = opscope_plan_for(op, m);
    size_t largest = 0;
    for (size_t i = 0; i <= last; i++) {
        const size_t size =
            plan_workspace(op, op->plans[i], i < last ? op->plans[i]->largest_m : m);
        if (size > largest)
            largest = size;
    }
    return largest;
}

static char *address(opscope_buffer buffer) {
    return buffer.pointer ? (char *)buffer.pointer + buffer.offset : NULL;
}

/* The address or offset that decides a buffer's alignment. */
static uintptr_t position(const opscope_op *op, opscope_buffer buffer) {
    return op->session->executor->has_handles ? buffer.offset : (uintptr_t)address(buffer);
}

static opscope_view locate_slice(const opscope_op *op, opscope_slice slice,
                                 const opscope_plan *plan, const opscope_args *args) {
    if (slice.buffer == OPSCOPE_X)
        return (opscope_view){OPSCOPE_X, args->x, args->x_stride};
    if (slice.buffer == OPSCOPE_Y)
        return (opscope_view){OPSCOPE_Y, args->y, args->y_stride};
    if (slice.buffer != OPSCOPE_WORKSPACE)
        return (opscope_view){0};
    const size_t padded_m = opscope_divide_up(args->m, plan->row_multiple) * plan->row_multiple;
    opscope_buffer start = args->workspace;
    start.offset += -position(op, start) % WORKSPACE_ALIGNMENT + slice.offset_per_row * padded_m;
    return (opscope_view){OPSCOPE_WORKSPACE, start, slice.stride};
}

static void *fixed_workspace_address(const opscope_op *op, const opscope_plan *plan,
                                     const opscope_args *args) {
    const opscope_slice end = {OPSCOPE_WORKSPACE, plan->workspace_per_row, 0};
    return address(locate_slice(op, end, plan, args).start);
}

static bool is_aligned(const opscope_op *op, opscope_view view, size_t length, size_t m,
                       size_t element) {
    const size_t stride = m > 1 ? view.stride : 0;
    return (position(op, view.start) | stride * element | length * element) % REALIGNMENT == 0;
}

static struct opscope_cpu_launch as_addresses(const opscope_op *op, const opscope_grid *grid,
                                              const opscope_args *args) {
    const opscope_plan *plan = op->plans[grid->plan];
    const opscope_step *step = plan->steps[grid->step];
    const bool writes_y = step->output.buffer == OPSCOPE_Y;
    const char *weights = (const char *)(args->weights ? args->weights : op->weights) +
                          args->matrix * plan->weight_bytes;
    struct opscope_cpu_launch launch = {
        .call = {.weights = weights + step->weights_offset,
                 .input = address(grid->input.start),
                 .output = address(grid->output.start),
                 .addend = (const float *)address(grid->addend.start),
                 .bias = writes_y ? (const float *)address(args->bias) : NULL,
                 .m = (int64_t)args->m,
                 .input_stride = (int64_t)grid->input.stride,
                 .output_stride = (int64_t)grid->output.stride,
                 .accumulate = writes_y && args->accumulate},
        .input_rows = step->input.buffer == OPSCOPE_X ? args->x_rows : NULL,
        .output_rows = writes_y ? args->y_rows : NULL};
    if (op->shapes)
        launch.shape = op->shapes[grid->step / OPSCOPE_PART_STEPS];
    return launch;
}

/* With a barrier, the first step is cut equally, while the later steps' counters are cleared. With
 * none, each share runs every step but the last in full, in its own workspace. */
static void launch_share(const opscope_op *op, const opscope_grid *grid, const opscope_args *args,
                         const opscope_share *share) {
    static const opscope_share whole = {.count = 1};
    const opscope_plan *plan = op->plans[grid->plan];
    if (!share->barrier || share->count == 1) {
        opscope_cpu_launch_share(op, grid, grid->step + 1 == plan->step_count ? share : &whole,
                                 NULL);
        return;
    }
    size_t *counters = fixed_workspace_address(op, plan, args);
    if (!grid->is_first)
        share->barrier(share->barrier_context);
    else if (share->index == 0)
        memset(counters, 0, COUNTER_BYTES);
    opscope_cpu_launch_share(op, grid, share, grid->is_first ? NULL : &counters[grid->step]);
}

static opscope_status run_plan(const opscope_op *op, size_t number, const opscope_args *args,
                               const opscope_share *share) {
    const opscope_plan *plan = op->plans[number];
    const opscope_executor *executor = op->session->executor;
    const size_t element = opscope_type_size((opscope_type)plan->io_type);
    opscope_view not_copied = {0};
    for (size_t i = 0, launched = 0; i < plan->step_count; i++) {
        const opscope_step *step = plan->steps[i];
        const opscope_view input =
            not_copied.buffer ? not_copied : locate_slice(op, step->input, plan, args);
        const bool is_skipped = step->flags & OPSCOPE_STEP_REALIGNS &&
                                is_aligned(op, input, step->constants[0], args->m, element);
        not_copied = is_skipped ? input : (opscope_view){0};
        if (is_skipped)
            continue;
        opscope_grid grid = {.plan = number,
                             .step = i,
                             .tasks = opscope_task_count(step, args->m),
                             .is_first = launched++ == 0,
                             .input = input,
                             .output = locate_slice(op, step->output, plan, args),
                             .addend = locate_slice(op, step->addend, plan, args)};
        if (!executor->has_handles)
            grid.launch = as_addresses(op, &grid, args);
        if (step->flags & OPSCOPE_STEP_PERSISTENT)
            grid.partial_sums = fixed_workspace_address(op, plan, args);
        if (share)
            launch_share(op, &grid, args, share);
        else
            OPSCOPE_TRY(executor->launch(op, &grid, args));
    }
    return OPSCOPE_OK;
}

static opscope_status check_arguments(const opscope_op *op, const opscope_plan *plan,
                                      const opscope_args *args) {
    if (!args->x.pointer || !args->y.pointer ||
        (!args->workspace.pointer && plan_workspace(op, plan, args->m)))
        return OPSCOPE_FAIL(OPSCOPE_INVALID_ARGUMENT, "x, y and the workspace must not be null");
    if (args->x_stride < op->k || args->y_stride < op->n)
        return OPSCOPE_FAIL(OPSCOPE_INVALID_ARGUMENT,
                            "x_stride must be at least %zu and y_stride at least %zu", op->k,
                            op->n);
    if (args->matrix > op->later_matrices)
        return OPSCOPE_FAIL(OPSCOPE_INVALID_ARGUMENT, "there is no matrix %zu in a stack of %zu",
                            args->matrix, op->later_matrices + 1);
    if ((args->x_rows || args->y_rows) && !(plan->steps[0]->flags & OPSCOPE_STEP_INDEXES_ROWS))
        return OPSCOPE_FAIL(OPSCOPE_UNSUPPORTED,
                            "x_rows and y_rows need CPU kernels from opscope-gen 0.2 or later");
    if (args->weights && (op->file || (uintptr_t)args->weights % WEIGHTS_ALIGNMENT))
        return OPSCOPE_FAIL(OPSCOPE_INVALID_ARGUMENT,
                            "`weights` needs an operation from opscope_op_create, and must begin "
                            "at a multiple of %d",
                            WEIGHTS_ALIGNMENT);
    if (op->lacks_weights && !args->weights)
        return OPSCOPE_FAIL(OPSCOPE_INVALID_ARGUMENT, "the operation was created with no weights");
    const size_t element = opscope_type_size((opscope_type)plan->io_type);
    if ((position(op, args->x) | position(op, args->y)) % element ||
        position(op, args->bias) % sizeof(float))
        return OPSCOPE_FAIL(OPSCOPE_INVALID_ARGUMENT,
                            "x, y and the bias must be aligned to their elements");
    const size_t widest = args->x_stride > args->y_stride ? args->x_stride : args->y_stride;
    if (args->m > PTRDIFF_MAX / element / widest)
        return OPSCOPE_FAIL(OPSCOPE_INVALID_ARGUMENT,
                            "M = %zu with a stride of %zu elements cannot be addressed", args->m,
                            widest);
    return OPSCOPE_OK;
}

static opscope_status multiply(const opscope_op *op, const opscope_args *caller_args,
                               const opscope_share *share) {
    if (!op || !caller_args)
        return OPSCOPE_FAIL(OPSCOPE_INVALID_ARGUMENT, "opscope_matmul was given a null %s",
                            op ? "argument struct" : "operation");
    opscope_args args;
    const opscope_status status = read_sized(
        &args, sizeof args, caller_args, SIZE_THROUGH(opscope_args, accumulate), "opscope_args");
    if (status != OPSCOPE_OK || args.m == 0)
        return status;
    if (!args.x_stride)
        args.x_stride = op->k;
    if (!args.y_stride)
        args.y_stride = op->n;

    const size_t plan = opscope_plan_for(op, args.m);
    OPSCOPE_TRY(check_arguments(op, op->plans[plan], &args));
    return run_plan(op, plan, &args, share);
}

opscope_status opscope_matmul(const opscope_op *op, const opscope_args *args) {
    return multiply(op, args, NULL);
}

opscope_status opscope_matmul_share(const opscope_op *op, const opscope_args *args,
                                    const opscope_share *caller_share) {
    if (!caller_share)
        return OPSCOPE_FAIL(OPSCOPE_INVALID_ARGUMENT,
                            "opscope_matmul_share was given a null share");
    opscope_share share;
    OPSCOPE_TRY(read_sized(&share, sizeof share, caller_share,
                           SIZE_THROUGH(opscope_share, barrier_context), "opscope_share"));
    if (share.index >= share.count || share.count > UINT16_MAX)
        return OPSCOPE_FAIL(OPSCOPE_INVALID_ARGUMENT,
                            "a share's index must be below its count, which is at most %d",
                            UINT16_MAX);
    if (op && op->session->executor != &opscope_cpu_executor)
        return OPSCOPE_FAIL(OPSCOPE_UNSUPPORTED, "only a CPU's operations are run in shares");
    return multiply(op, args, &share);
}
