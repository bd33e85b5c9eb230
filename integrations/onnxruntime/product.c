/* Runs a layer on the session's threads. What the kernels cannot take as it is, such as a
 * transposed X, is staged in f32. */
#include "integrations/onnxruntime/product.h"

#include <inttypes.h>

#include "base/simd.h"
#include "weights/formats/half.h"

enum { MAX_RANK = 64, STACK_SCRATCH_BYTES = 16 << 10, STAGED_ELEMENTS_PER_TASK = 16 << 10 };

opscope_type preferred_io_type(const layer_t *layer) {
    return layer->transposes_x || layer->addend ? OPSCOPE_F32 : layer->type;
}

static status_t find_input(const node_t *fused, value_t *value, size_t *index) {
    for (*index = 0; *index < min_size(fused->input_count, MAX_INPUTS); ++*index)
        if (strcmp(value_name(fused->inputs[*index]), value_name(value)) == 0)
            return OK;
    return FAIL(SYSTEM_ERROR, "ONNX Runtime does not pass %s to %s", value_name(value),
                fused->name);
}

static status_t copy_bias(const layer_t *layer, float **out) {
    TRY(ALLOCATE(*out, layer->n));
    for (size_t i = 0; i < layer->n; i++) {
        tensor_to_floats(&layer->bias, i % layer->bias.count, 1, *out + i, 1);
        (*out)[i] *= layer->beta;
    }
    return OK;
}

status_t product_create(const layer_t *layer, const bound_weight_t *weight, const node_t *fused,
                        const OrtMemoryInfo *memory, product_t *out) {
    *out = (product_t){.weight = *weight,
                       .n = layer->n,
                       .k = layer->k,
                       .type = layer->type,
                       .needs_matrix_x = layer->needs_matrix_x,
                       .transposes_x = layer->transposes_x,
                       .has_addend = layer->addend,
                       .beta = layer->beta,
                       .memory = memory};
    if (is_present(&layer->bias))
        TRY(copy_bias(layer, &out->bias));
    if (layer->addend)
        TRY(find_input(fused, layer->addend, &out->addend_input));
    return find_input(fused, layer->x, &out->x_input);
}

void product_free(product_t *product) {
    free(product->bias);
}

typedef struct {
    const product_t *product;
    OrtKernelContext *context;
    size_t m;
    tensor_t x, addend;
    size_t addend_rows, addend_cols; /* each is 1 where it is broadcast */
    void *y;
    float *staged_x, *staged_y; /* NULL for what the kernels use in place */
    size_t rows_per_task;       /* of staging */
    status_t status;            /* of lending the threads */
} call_t;

static status_t view_input(const call_t *call, size_t index, tensor_t *out) {
    const OrtValue *value;
    HOST_TRY(KernelContext_GetInput(call->context, index, &value));
    return value ? tensor_view(value, out) : FAIL(BAD_INPUT, "input %zu is missing", index);
}

static status_t read_x_and_make_y(call_t *call) {
    const product_t *product = call->product;
    const tensor_t *x = &call->x;
    TRY(view_input(call, product->x_input, &call->x));
    if (product->needs_matrix_x ? x->rank != 2 : x->rank == 0 || x->rank > MAX_RANK)
        return FAIL(BAD_INPUT, "the input cannot have %zu dimensions", x->rank);
    const int64_t k = x->shape[product->transposes_x ? 0 : x->rank - 1];
    if (k != (int64_t)product->k)
        return FAIL(BAD_INPUT, "the input has %" PRId64 " channels, and the weights take %zu", k,
                    product->k);
    call->m = x->count / product->k;

    int64_t shape[MAX_RANK];
    memcpy(shape, x->shape, x->rank * sizeof *shape);
    if (product->transposes_x)
        shape[0] = (int64_t)call->m;
    shape[x->rank - 1] = (int64_t)product->n;
    OrtValue *y;
    HOST_TRY(KernelContext_GetOutput(call->context, 0, shape, x->rank, &y));
    return from_host(ort->GetTensorMutableData(y, &call->y));
}

static status_t read_addend(call_t *call) {
    const tensor_t *addend = &call->addend;
    TRY(view_input(call, call->product->addend_input, &call->addend));
    call->addend_rows = addend->rank == 2 ? (size_t)addend->shape[0] : 1;
    call->addend_cols = addend->rank ? (size_t)addend->shape[addend->rank - 1] : 1;
    if (addend->rank > 2 || (call->addend_rows != 1 && call->addend_rows != call->m) ||
        (call->addend_cols != 1 && call->addend_cols != call->product->n))
        return FAIL(BAD_INPUT, "Gemm's C cannot be broadcast to %zu x %zu", call->m,
                    call->product->n);
    return OK;
}

static void run_tasks(void *context, size_t count, opscope_task *task, void *argument) {
    call_t *call = context;
    if (call->status == OK)
        call->status =
            from_host(ort->KernelContext_ParallelFor(call->context, task, count, 0, argument));
}

static void stage_x_row(const call_t *call, size_t row) {
    const size_t k = call->product->k;
    float *values = call->staged_x + row * k;
    if (!call->product->transposes_x)
        tensor_to_floats(&call->x, row * k, k, values, 1);
    for (size_t col = 0; call->product->transposes_x && col < k; col++)
        tensor_to_floats(&call->x, col * call->m + row, 1, values + col, 1);
}

/* The kernels then add the product to it. */
static void start_y_row(const call_t *call, size_t row) {
    const size_t n = call->product->n, cols = call->addend_cols;
    float *values = (call->staged_y ? call->staged_y : (float *)call->y) + row * n;
    tensor_to_floats(&call->addend, row % call->addend_rows * cols, cols, values, 1);
    for (size_t col = 0; col < cols; col++)
        values[col] *= call->product->beta;
    for (size_t col = cols; col < n; col++)
        values[col] = values[0];
}

static void stage_inputs(void *argument, size_t task) {
    const call_t *call = argument;
    const size_t first = task * call->rows_per_task;
    for (size_t row = first; row < min_size(first + call->rows_per_task, call->m); row++) {
        if (call->staged_x)
            stage_x_row(call, row);
        if (call->product->has_addend)
            start_y_row(call, row);
    }
}

VECTORIZED static void narrow_outputs(void *argument, size_t task) {
    const call_t *call = argument;
    const size_t n = call->product->n, first = task * call->rows_per_task;
    const size_t count = min_size(call->rows_per_task, call->m - first) * n;
    const opscope_type type = call->product->type;
    const float *values = call->staged_y + first * n;
    uint16_t *y = (uint16_t *)call->y + first * n;
    for (size_t i = 0; type == OPSCOPE_F16 && i < count; i++)
        y[i] = f16_from_float(values[i]);
    for (size_t i = 0; type == OPSCOPE_BF16 && i < count; i++)
        y[i] = bf16_from_float(values[i]);
}

/* Under about 7 microseconds, moving X and Y between cores costs more than a second thread saves.
 * Reading the weights takes as long as multiplying 16 tokens by them. */
static bool is_worth_sharing(const call_t *call) {
    enum { MIN_SHARED_MULTIPLY_ADDS = 3000000, MIN_TOKENS = 16 };
    const size_t weights = call->product->n * call->product->k;
    return saturating_product(weights, max_size(call->m, MIN_TOKENS)) >= MIN_SHARED_MULTIPLY_ADDS;
}

static status_t multiply(call_t *call, void *workspace) {
    const product_t *product = call->product;
    call->rows_per_task = divide_up(STAGED_ELEMENTS_PER_TASK, max_size(product->n, product->k));
    const size_t staging_tasks = divide_up(call->m, call->rows_per_task);
    if (call->staged_x || product->has_addend)
        run_tasks(call, staging_tasks, stage_inputs, call);
    const opscope_args args = {.size = sizeof args,
                               .m = call->m,
                               .x.pointer = call->staged_x ? call->staged_x : call->x.data,
                               .y.pointer = call->staged_y ? call->staged_y : call->y,
                               .workspace.pointer = workspace,
                               .bias.pointer = product->bias,
                               .parallel_for = is_worth_sharing(call) ? run_tasks : NULL,
                               .parallel_context = call,
                               .accumulate = product->has_addend,
                               .weights = product->weight.packed};
    TRY(status_from_runtime(opscope_matmul(product->weight.operation.op, &args)));
    if (call->staged_y)
        run_tasks(call, staging_tasks, narrow_outputs, call);
    return call->status;
}

/* From the session's arena, whose pages are mapped already. */
typedef struct {
    OrtAllocator *allocator;
    void *bytes;
} scratch_t;

static void scratch_free(scratch_t *scratch) {
    if (scratch->bytes)
        ort->ReleaseStatus(ort->AllocatorFree(scratch->allocator, scratch->bytes));
    if (scratch->allocator)
        ort->ReleaseAllocator(scratch->allocator);
}

static status_t scratch_allocate(const call_t *call, size_t size, scratch_t *out) {
    HOST_TRY(KernelContext_GetAllocator(call->context, call->product->memory, &out->allocator));
    HOST_TRY(AllocatorAlloc(out->allocator, size, &out->bytes));
    return out->bytes ? OK : FAIL(SYSTEM_ERROR, "out of memory for %zu bytes of scratch", size);
}

/* X and Y are in memory, so no size here can overflow. */
static status_t multiply_with_scratch(call_t *call) {
    const product_t *product = call->product;
    const bool widens = product->weight.io_type != product->type;
    const size_t x_count = widens || product->transposes_x ? call->m * product->k : 0;
    const size_t y_count = widens ? call->m * product->n : 0;
    const size_t size = (x_count + y_count) * sizeof(float) +
                        opscope_workspace_size(product->weight.operation.op, call->m);
    float on_stack[STACK_SCRATCH_BYTES / sizeof(float)];
    SCOPED(scratch_free) scratch_t scratch = {0};
    if (size > sizeof on_stack)
        TRY(scratch_allocate(call, size, &scratch));
    float *start = scratch.bytes ? scratch.bytes : on_stack;
    call->staged_x = x_count ? start : NULL;
    call->staged_y = y_count ? start + x_count : NULL;
    return multiply(call, start + x_count + y_count);
}

status_t product_run(const product_t *product, OrtKernelContext *context) {
    call_t call = {.product = product, .context = context};
    TRY(read_x_and_make_y(&call));
    if (product->has_addend)
        TRY(read_addend(&call));
    return call.m ? multiply_with_scratch(&call) : OK;
}
