/* Our kernels on the CPU: runs the pipeline, then calls the bundle that it wrote. */
#include <math.h>
#include <string.h>

#include "base/process.h"
#include "bench/study.h"
#include "pipeline/pipeline.h"
#include "runtime/cpu.h"

typedef struct {
    opscope_model *model;
    opscope_instance *instance;
    opscope_pool *pool;
    opscope_op *builtin;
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
    opscope_op_destroy(kernels->builtin);
    opscope_unbind(kernels->instance);
    opscope_close(kernels->model);
    free(kernels);
}

/* It gets a cache of its own, so that neither generator starts from the other's searches. */
static status_t run_other_generator(const opscope_request_t *request, const char *input,
                                    const char *bundle, implementation_t *named) {
    SCOPED(buffer_free) buffer_t batches = {0};
    SCOPED(buffer_free) buffer_t version = {0};
    short_name_t threads = {0};
    path_t cache;
    for (size_t i = 0; i < request->batch_count; i++)
        buffer_printf(&batches, "%s%zu", i ? "," : "", request->batches[i]);
    name_append(&threads, "%zu", request->threads);
    TRY(path_printf(&cache, "%s-cache", bundle));
    TRY(process_run((const char *[]){request->generator, "--version", NULL}, NULL, &version));
    name_append(&named->version, "%.*s", (int)strcspn(buffer_text(&version), "\n"),
                buffer_text(&version));
    // clang-format off
    const char *const arguments[] = {
        request->generator, "--tensor", input, "-o", bundle, "--cache-dir", cache.text,
        "--batch", buffer_text(&batches), "--threads", threads.text,
        "--effort", effort_name(request->effort),
        "--activations", request->activations ? request->activations : "auto",
        "--format", is_imported(request->format) ? "auto" : request->format, NULL};
    // clang-format on
    return process_run(arguments, NULL, NULL);
}

status_t generate_bundle(const opscope_request_t *request, implementation_t *named,
                         opscope_model **model) {
    path_t input, bundle;
    TRY(input_path(request->weights_path, request->format, &input));
    TRY(path_printf(&bundle, "%s-%s-%s-%s-%zu%s.opscope", request->weights_path, request->target,
                    request->format, request->activations ? request->activations : "auto",
                    request->threads, request->generator ? "-other" : ""));
    named->name = case_name(request->format, request->activations);
    pipeline_options_t options = {
        .weights.path = input.text,
        .choice = {.has_format = !is_imported(request->format),
                   .has_activations = request->activations},
        .tuning = {.targets = {.count = 1, .items = (const char *[]){request->target}},
                   .device = request->device,
                   .threads = request->threads},
        .batches = request->batches,
        .batch_count = request->batch_count,
        .effort = request->effort,
        .time_limit = INFINITY,
        .output = bundle.text};
    if (options.choice.has_format)
        TRY(format_parse(request->format, &options.choice.format));
    if (request->activations)
        TRY(activations_parse(request->activations, &options.choice.activations));
    SCOPED(pipeline_result_free) pipeline_result_t result = {0};
    TRY(request->generator ? run_other_generator(request, input.text, bundle.text, named)
                           : pipeline_run(&options, &result));
    return status_from_runtime(opscope_open_bundle(bundle.text, model));
}

/* The library is the one that was built beside this program. */
static status_t switch_to_builtin(opscope_cpu_t *kernels, const opscope_device *cpu) {
    const opscope_op *tuned = &kernels->op;
    const opscope_kernel_table *table;
    path_t build, folder;
    TRY(executable_folder(&build));
    TRY(path_printf(&folder, "%s/builtin-kernels", build.text));
    TRY(status_from_runtime(opscope_load_table(folder.text, &table)));
    const opscope_matrix matrix = {sizeof matrix, tuned->n, tuned->k,
                                   .storage = weights_string(tuned->file, tuned->record->storage),
                                   .weights = (void *)tuned->weights};
    const opscope_op_options options = {
        sizeof options, &table, 1, cpu,
        .activations = weights_string(tuned->file, tuned->record->activations)};
    TRY(status_from_runtime(opscope_op_create(&matrix, &options, &kernels->builtin)));
    kernels->op = *kernels->builtin;
    return OK;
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
    out->is_int16 = rounding.kind == ACTIVATIONS_INT16;
    out->is_bf16 = rounding.kind == ACTIVATIONS_BF16;
    if (request->is_builtin)
        TRY(switch_to_builtin(kernels, &cpu));
    return weight_copies_create(kernels->op.weights, out->weight_bytes, opscope_cpu_cache_bytes(),
                                &kernels->copies);
}
