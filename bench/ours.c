/* Our side: the main job, then the bundle that it wrote. */
#include <math.h>

#include "bench/side.h"
#include "runtime/cpu.h"
#include "tuner/job/job.h"

typedef struct {
    opscope_model *model;
    opscope_instance *instance;
    opscope_pool *pool;
    opscope_op op;
    weight_copies copies;
    opscope_args args;
    char *workspace;
    bool is_cold;
} ours;

static status prepare(side *self, const setting *next) {
    ours *state = self->state;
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
    return from_runtime(opscope_matmul(&state->op, &state->args));
}

static void call_ours(side *self) {
    ours *state = self->state;
    state->op.weights = weight_copies_take(&state->copies, state->is_cold);
    opscope_matmul(&state->op, &state->args);
}

static void close_ours(side *self) {
    ours *state = self->state;
    free(state->workspace);
    weight_copies_free(&state->copies);
    opscope_pool_destroy(state->pool);
    opscope_unbind(state->instance);
    opscope_close(state->model);
    free(state);
}

static status generate(const our_request *request, const path *bundle) {
    job_options options = {.weights.path = request->weights_path,
                           .choice = {.has_format = true, .has_activations = request->activations},
                           .batches = request->batches,
                           .batch_count = request->batch_count,
                           .threads = request->threads,
                           .effort = request->effort,
                           .time_limit = INFINITY,
                           .output = bundle->text};
    TRY(format_parse(request->format, &options.choice.format));
    if (request->activations)
        TRY(activations_parse(request->activations, &options.choice.activations));
    json_auto_t *report = NULL;
    return job_run(&options, &report);
}

status open_ours(const our_request *request, side *out) {
    ours *state;
    TRY(ALLOCATE(state, 1));
    *out = (side){.state = state, .prepare = prepare, .call = call_ours, .close = close_ours};
    path bundle;
    TRY(path_printf(&bundle, "%s-%s-%s-%zu.opscope", request->weights_path, request->format,
                    request->activations ? request->activations : "auto", request->threads));
    TRY(generate(request, &bundle));
    const opscope_device cpu = {.size = sizeof cpu, .threads = (uint32_t)request->threads};
    TRY(from_runtime(opscope_open_bundle(bundle.text, &state->model)));
    TRY(from_runtime(opscope_bind(state->model, &cpu, &state->instance)));
    TRY(from_runtime(opscope_pool_create(cpu.threads, &state->pool)));
    state->op = *opscope_at(state->instance, 0);
    out->weight_bytes = state->op.record->data_size;
    name_append(&out->name, "%s", request->format);
    if (request->activations)
        name_append(&out->name, ", %s", request->activations);
    return weight_copies_create(state->op.weights, out->weight_bytes, opscope_cpu_cache_bytes(),
                                &state->copies);
}
