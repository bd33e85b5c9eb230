/* Our side on a GPU. As for the peer, a call is recorded, submitted and waited for, and the host's
 * clock times all of that. */
#include "bench/implementation.h"
#include "pipeline/pipeline.h"
#include "tuner/worker/loaded_plan.h"

typedef struct {
    device_context_t where;
    opscope_model *model;
    opscope_instance *instance;
    loaded_plan_t untiled;
    opscope_op op;
    weight_copies_t copies;
    guarded_buffer_t x, y, workspace;
    opscope_args args;
    matmul_args_t current;
} gpu_side_t;

static void free_buffers(gpu_side_t *state) {
    guarded_buffer_free(&state->x);
    guarded_buffer_free(&state->y);
    guarded_buffer_free(&state->workspace);
}

static void next_weights(void *context, opscope_op *op) {
    gpu_side_t *state = context;
    op->weights = weight_copies_next(&state->copies, state->current.is_cold);
}

static status_t multiply(implementation_t *self) {
    gpu_side_t *state = self->state;
    double on_device;
    return state->where.platform->time(&state->where, &state->op, &state->args,
                                       &(before_call_hook_t){next_weights, state}, self->products,
                                       &on_device);
}

static status_t prepare(implementation_t *self, const matmul_args_t *next) {
    gpu_side_t *state = self->state;
    const device_context_t *where = &state->where;
    const size_t column = next->m * sizeof(float);
    free_buffers(state);
    state->current = *next;
    self->products = next->is_cold ? state->copies.count : 1;
    TRY(guarded_buffer_create(where, next->x, column * state->op.k, FOR_INPUT, &state->x));
    TRY(guarded_buffer_create(where, NULL, column * state->op.n, FOR_SCRATCH, &state->y));
    TRY(guarded_buffer_create(where, NULL, opscope_workspace_size(&state->op, next->m), FOR_SCRATCH,
                              &state->workspace));
    state->args = device_call_args(where, next->m, &state->x, &state->y, &state->workspace);
    return multiply(self);
}

static void call_ours(implementation_t *self) {
    multiply(self);
}

static void collect(implementation_t *self) {
    const gpu_side_t *state = self->state;
    guarded_buffer_read(&state->y, "Y", state->current.y);
}

static void close_ours(implementation_t *self) {
    AUTO_FREE gpu_side_t *state = self->state;
    free_buffers(state);
    weight_copies_free(&state->copies);
    loaded_plan_free(&state->untiled);
    opscope_unbind(state->instance);
    device_context_close(&state->where);
    opscope_close(state->model);
}

/* Swaps the operation's kernels for the plainest one. */
static status_t use_untiled(const target_t *subject, gpu_side_t *state) {
    const backend_t *compiler = backend_of(subject);
    const opscope_op *op = &state->op;
    problem_t served = {
        .n = op->n, .k = op->k, .arch = target_architecture(subject, op->plans[0]->arch)};
    TRY(format_parse_storage(weights_string(op->file, op->record->storage), &served.format));
    TRY(activations_parse(weights_string(op->file, op->record->activations), &served.activations));
    const candidate_t plainest = subject->generator->untuned(&served);
    SCOPED(library_plan_free) library_plan_t plan = {.arch = served.arch};
    TRY(subject->generator->emit(&served, &plainest, embedded_templates, &plan.generated));
    for (size_t unit = 0; unit < plan.generated.unit_count; unit++)
        TRY(compiler->compile(&plan.generated, unit, served.arch, &plan.objects[unit]));
    TRY(loaded_plan_create(&state->where, compiler, &plan, op->n, op->k, &state->untiled));
    state->op = state->untiled.op;
    return OK;
}

status_t open_opscope_gpu(const opscope_request_t *request, bool is_untiled,
                          implementation_t *out) {
    gpu_side_t *state;
    TRY(ALLOCATE(state, 1));
    *out = (implementation_t){.state = state,
                              .prepare = prepare,
                              .call = call_ours,
                              .collect = collect,
                              .close = close_ours};
    const target_t *subject;
    device_t gpu;
    TRY(target_find(request->target, &subject));
    TRY(subject->platform->find_device(request->device, 0, &gpu));
    TRY(generate_bundle(request, out, &state->model));
    TRY(device_context_open(subject->platform, &gpu, &state->where));
    const opscope_device binding = device_binding(&state->where);
    TRY(status_from_runtime(opscope_bind(state->model, &binding, &state->instance)));
    state->op = *opscope_at(state->instance, 0);
    const weights_record_t *record = state->op.record;
    out->weight_bytes = record->data_size;
    TRY(weight_copies_create_on_device(&state->where, state->op.file->bytes + record->data_offset,
                                       record->data_size, &state->copies));
    if (!is_untiled)
        return OK;
    out->name = (short_name_t){"ours, untiled"};
    return use_untiled(subject, state);
}
