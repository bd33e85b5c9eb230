/* Our kernels on a GPU. As for the peer, a call is recorded, submitted and waited for, and the
 * host's clock times all of that. */
#include "bench/implementation.h"
#include "pipeline/pipeline.h"
#include "tuner/worker/loaded_plan.h"

typedef struct {
    device_context_t device_context;
    opscope_model *model;
    opscope_instance *instance;
    loaded_plan_t untuned_plan;
    opscope_op op;
    weight_copies_t copies;
    guarded_buffer_t x, y, workspace;
    opscope_args args;
    matmul_args_t matmul;
} opscope_gpu_t;

static void free_buffers(opscope_gpu_t *kernels) {
    guarded_buffer_free(&kernels->x);
    guarded_buffer_free(&kernels->y);
    guarded_buffer_free(&kernels->workspace);
}

static void next_weights(void *context, opscope_op *op) {
    opscope_gpu_t *kernels = context;
    op->weights = weight_copies_next(&kernels->copies, kernels->matmul.is_cold);
}

static status_t multiply(implementation_t *implementation) {
    opscope_gpu_t *kernels = implementation->state;
    double on_device;
    return kernels->device_context.platform->time(
        &kernels->device_context, &kernels->op, &kernels->args,
        &(before_call_hook_t){next_weights, kernels}, implementation->products, &on_device);
}

static status_t prepare(implementation_t *implementation, const matmul_args_t *matmul) {
    opscope_gpu_t *kernels = implementation->state;
    const device_context_t *device_context = &kernels->device_context;
    const size_t column_bytes = matmul->m * sizeof(float);
    free_buffers(kernels);
    kernels->matmul = *matmul;
    implementation->products = matmul->is_cold ? kernels->copies.count : 1;
    TRY(guarded_buffer_create(device_context, matmul->x, column_bytes * kernels->op.k, FOR_INPUT,
                              &kernels->x));
    TRY(guarded_buffer_create(device_context, NULL, column_bytes * kernels->op.n, FOR_SCRATCH,
                              &kernels->y));
    TRY(guarded_buffer_create(device_context, NULL, opscope_workspace_size(&kernels->op, matmul->m),
                              FOR_SCRATCH, &kernels->workspace));
    kernels->args =
        device_call_args(device_context, matmul->m, &kernels->x, &kernels->y, &kernels->workspace);
    return multiply(implementation);
}

static void call_kernels(implementation_t *implementation) {
    multiply(implementation);
}

static void collect(implementation_t *implementation) {
    const opscope_gpu_t *kernels = implementation->state;
    guarded_buffer_read(&kernels->y, "Y", kernels->matmul.y);
}

static void close_kernels(implementation_t *implementation) {
    AUTO_FREE opscope_gpu_t *kernels = implementation->state;
    free_buffers(kernels);
    weight_copies_free(&kernels->copies);
    loaded_plan_free(&kernels->untuned_plan);
    opscope_unbind(kernels->instance);
    device_context_close(&kernels->device_context);
    opscope_close(kernels->model);
}

/* Replaces the operation's kernels with the untuned one. */
static status_t use_untuned_kernel(const target_t *target, opscope_gpu_t *kernels) {
    const backend_t *compiler = backend_of(target);
    const opscope_op *op = &kernels->op;
    problem_t problem = {
        .n = op->n, .k = op->k, .arch = target_architecture(target, op->plans[0]->arch)};
    TRY(format_parse_storage(weights_string(op->file, op->record->storage), &problem.format));
    TRY(activations_parse(weights_string(op->file, op->record->activations), &problem.activations));
    const candidate_t untuned = target->generator->untuned(&problem);
    SCOPED(library_plan_free) library_plan_t plan = {.arch = problem.arch};
    TRY(target->generator->emit(&problem, &untuned, embedded_templates, &plan.generated));
    for (size_t unit = 0; unit < plan.generated.unit_count; unit++)
        TRY(compiler->compile(&plan.generated, unit, problem.arch, &plan.objects[unit]));
    TRY(loaded_plan_create(&kernels->device_context, compiler, &plan, op->n, op->k,
                           &kernels->untuned_plan));
    kernels->op = kernels->untuned_plan.op;
    return OK;
}

status_t open_opscope_gpu(const opscope_request_t *request, bool is_untuned,
                          implementation_t *out) {
    opscope_gpu_t *kernels;
    TRY(ALLOCATE(kernels, 1));
    *out = (implementation_t){.state = kernels,
                              .prepare = prepare,
                              .call = call_kernels,
                              .collect = collect,
                              .close = close_kernels};
    const target_t *target;
    device_t gpu;
    TRY(target_find(request->target, &target));
    TRY(target->platform->find_device(request->device, 0, &gpu));
    TRY(generate_bundle(request, out, &kernels->model));
    TRY(device_context_open(target->platform, &gpu, &kernels->device_context));
    const opscope_device binding = device_binding(&kernels->device_context);
    TRY(status_from_runtime(opscope_bind(kernels->model, &binding, &kernels->instance)));
    kernels->op = *opscope_at(kernels->instance, 0);
    const weights_record_t *record = kernels->op.record;
    out->weight_bytes = record->data_size;
    TRY(weight_copies_create_on_device(&kernels->device_context,
                                       kernels->op.file->bytes + record->data_offset,
                                       record->data_size, &kernels->copies));
    if (!is_untuned)
        return OK;
    out->name = (short_name_t){"ours, untiled"};
    return use_untuned_kernel(target, kernels);
}
