/* Our kernels on the CPU: runs the pipeline, then calls the bundle that it wrote. */
#include <math.h>

#include "bench/implementation.h"
#include "pipeline/pipeline.h"
#include "runtime/cpu.h"

typedef struct {
    opscope_model *model;
    opscope_instance *instance;
    opscope_pool *pool;
    opscope_op op;
    weight_copies_t copies;
    opscope_args args;
    char *workspace;
    bool is_cold;
} opscope_cpu_t;

static status_t prepare(implementation_t *implementation, const matmul_args_t *matmul) {
    opscope_cpu_t *kernels = implementation->state;
    free(kernels->workspace);
    TRY(ALLOCATE(kernels->workspace, opscope_workspace_size(&kernels->op, matmul->m)));
    kernels->is_cold = matmul->is_cold;
    kernels->args = (opscope_args){.size = sizeof kernels->args,
                                   .m = matmul->m,
                                   .x.pointer = matmul->x,
                                   .y.pointer = matmul->y,
                                   .workspace.pointer = kernels->workspace,
                                   .parallel_for = opscope_pool_run,
                                   .parallel_context = kernels->pool};
    return status_from_runtime(opscope_matmul(&kernels->op, &kernels->args));
}

static void call_kernels(implementation_t *implementation) {
    opscope_cpu_t *kernels = implementation->state;
    kernels->op.weights = weight_copies_next(&kernels->copies, kernels->is_cold);
    opscope_matmul(&kernels->op, &kernels->args);
}

static void close_kernels(implementation_t *implementation) {
    opscope_cpu_t *kernels = implementation->state;
    free(kernels->workspace);
    weight_copies_free(&kernels->copies);
    opscope_pool_destroy(kernels->pool);
    opscope_unbind(kernels->instance);
    opscope_close(kernels->model);
    free(kernels);
}

status_t generate_bundle(const opscope_request_t *request, implementation_t *named,
                         opscope_model **model) {
    path_t bundle;
    TRY(path_printf(&bundle, "%s-%s-%s-%s-%zu.opscope", request->weights_path, request->target,
                    request->format, request->activations ? request->activations : "auto",
                    request->threads));
    pipeline_options_t options = {
        .weights.path = request->weights_path,
        .choice = {.has_format = true, .has_activations = request->activations},
        .tuning = {.targets = {.count = 1, .items = (const char *[]){request->target}},
                   .device = request->device,
                   .threads = request->threads},
        .batches = request->batches,
        .batch_count = request->batch_count,
        .effort = request->effort,
        .time_limit = INFINITY,
        .output = bundle.text};
    TRY(format_parse(request->format, &options.choice.format));
    name_append(&named->name, "%s", request->format);
    if (request->activations) {
        TRY(activations_parse(request->activations, &options.choice.activations));
        name_append(&named->name, ", %s", request->activations);
    }
    SCOPED(pipeline_result_free) pipeline_result_t result = {0};
    TRY(pipeline_run(&options, &result));
    return status_from_runtime(opscope_open_bundle(bundle.text, model));
}

status_t open_opscope_cpu(const opscope_request_t *request, implementation_t *out) {
    opscope_cpu_t *kernels;
    TRY(ALLOCATE(kernels, 1));
    *out = (implementation_t){
        .state = kernels, .prepare = prepare, .call = call_kernels, .close = close_kernels};
    TRY(generate_bundle(request, out, &kernels->model));
    const opscope_device cpu = {.size = sizeof cpu, .threads = (uint32_t)request->threads};
    TRY(status_from_runtime(opscope_bind(kernels->model, &cpu, &kernels->instance)));
    TRY(status_from_runtime(opscope_pool_create(cpu.threads, &kernels->pool)));
    kernels->op = *opscope_at(kernels->instance, 0);
    out->weight_bytes = kernels->op.record->data_size;
    activations_t rounding;
    TRY(activations_parse(weights_string(kernels->op.file, kernels->op.record->activations),
                          &rounding));
    out->is_float = rounding.kind != ACTIVATIONS_INT8;
    out->is_bf16 = rounding.kind == ACTIVATIONS_BF16;
    return weight_copies_create(kernels->op.weights, out->weight_bytes, opscope_cpu_cache_bytes(),
                                &kernels->copies);
}
