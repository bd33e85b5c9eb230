/* Our side: the main job, then the bundle that it wrote. */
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
} ours_t;

static status_t prepare(implementation_t *self, const matmul_args_t *next) {
    ours_t *state = self->state;
    free(state->workspace);
    TRY(ALLOCATE(state->workspace, opscope_workspace_size(&state->op, next->m)));
    state->is_cold = next->is_cold;
    state->args = (opscope_args){.size = sizeof state->args,
                                 .m = next->m,
                                 .x.pointer = next->x,
                                 .y.pointer = next->y,
                                 .workspace.pointer = state->workspace,
                                 .parallel_for = opscope_pool_run,
                                 .parallel_context = state->pool};
    return status_from_runtime(opscope_matmul(&state->op, &state->args));
}

static void call_ours(implementation_t *self) {
    ours_t *state = self->state;
    state->op.weights = weight_copies_next(&state->copies, state->is_cold);
    opscope_matmul(&state->op, &state->args);
}

static void close_ours(implementation_t *self) {
    ours_t *state = self->state;
    free(state->workspace);
    weight_copies_free(&state->copies);
    opscope_pool_destroy(state->pool);
    opscope_unbind(state->instance);
    opscope_close(state->model);
    free(state);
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
    json_auto_t *report = NULL;
    TRY(job_run(&options, &report));
    return status_from_runtime(opscope_open_bundle(bundle.text, model));
}

status_t open_opscope_cpu(const opscope_request_t *request, implementation_t *out) {
    ours_t *state;
    TRY(ALLOCATE(state, 1));
    *out = (implementation_t){
        .state = state, .prepare = prepare, .call = call_ours, .close = close_ours};
    TRY(generate_bundle(request, out, &state->model));
    const opscope_device cpu = {.size = sizeof cpu, .threads = (uint32_t)request->threads};
    TRY(status_from_runtime(opscope_bind(state->model, &cpu, &state->instance)));
    TRY(status_from_runtime(opscope_pool_create(cpu.threads, &state->pool)));
    state->op = *opscope_at(state->instance, 0);
    out->weight_bytes = state->op.record->data_size;
    activations_t rounding;
    TRY(activations_parse(weights_string(state->op.file, state->op.record->activations),
                          &rounding));
    out->is_float = rounding.kind != ACTIVATIONS_INT8;
    return weight_copies_create(state->op.weights, out->weight_bytes, opscope_cpu_cache_bytes(),
                                &state->copies);
}
