/* Lays a call's matrices out in guarded buffers, and reads the result back. */
#include "tuner/verify/harness.h"

#include <string.h>

#include "weights/formats/half.h"

/* In elements. The first spoils any alignment that rows had, and the second keeps it. */
enum { UNALIGNED_GAP = 3, ALIGNED_GAP = 8 };

void store_as_type(opscope_type type, const float *values, size_t count, void *out) {
    uint16_t *halves = out;
    if (type == OPSCOPE_F32)
        memcpy(out, values, count * sizeof *values);
    for (size_t i = 0; type != OPSCOPE_F32 && i < count; i++)
        halves[i] = type == OPSCOPE_F16 ? f16_from_float(values[i]) : bf16_from_float(values[i]);
}

void load_as_type(opscope_type type, const void *stored, size_t count, float *values) {
    const uint16_t *halves = stored;
    if (type == OPSCOPE_F32)
        memcpy(values, stored, count * sizeof *values);
    for (size_t i = 0; type != OPSCOPE_F32 && i < count; i++)
        values[i] = type == OPSCOPE_F16 ? f16_to_float(halves[i]) : bf16_to_float(halves[i]);
}

float round_to_type(opscope_type type, float value) {
    if (type == OPSCOPE_F16)
        return f16_to_float(f16_from_float(value));
    return type == OPSCOPE_BF16 ? bf16_to_float(bf16_from_float(value)) : value;
}

/* A matrix of the I/O type that begins `lead` elements into its buffer, and ends with it. */
typedef struct {
    opscope_type type;
    size_t rows, cols, stride, lead;
    size_t rotation; /* token 0 is in this row, and the others follow it around */
} strided_matrix_t;

static strided_matrix_t shape_of(const opscope_op *op, const test_call_t *call, size_t cols,
                                 size_t rotation) {
    const bool is_indexed = call->flags & CALL_INDEXED_ROWS &&
                            op->plans[0]->steps[0]->flags & OPSCOPE_STEP_INDEXES_ROWS;
    const bool is_odd = call->flags & CALL_UNALIGNED_STRIDES;
    const size_t gap = is_odd                               ? UNALIGNED_GAP
                       : call->flags & CALL_ALIGNED_STRIDES ? ALIGNED_GAP
                                                            : 0;
    return (strided_matrix_t){(opscope_type)op->plans[0]->io_type,
                              call->m,
                              cols,
                              cols + gap,
                              is_odd,
                              is_indexed ? rotation : 0};
}

static size_t offset_of(const strided_matrix_t *shape, size_t row, size_t col) {
    return (shape->lead + row * shape->stride + col) * opscope_type_size(shape->type);
}

static size_t row_of(const strided_matrix_t *shape, size_t token) {
    return (token + shape->rotation) % shape->rows;
}

static size_t token_offset(const strided_matrix_t *shape, size_t token) {
    return offset_of(shape, row_of(shape, token), 0);
}

static status_t create_row_indices(const device_context_t *device_context,
                                   const strided_matrix_t *shape, guarded_buffer_t *out) {
    if (!shape->rotation)
        return OK;
    AUTO_FREE uint32_t *rows = NULL;
    TRY(ALLOCATE(rows, shape->rows));
    for (size_t token = 0; token < shape->rows; token++)
        rows[token] = (uint32_t)row_of(shape, token);
    return guarded_buffer_create(device_context, rows, shape->rows * sizeof *rows, FOR_INPUT, out);
}

static size_t size_of(const strided_matrix_t *shape) {
    return offset_of(shape, shape->rows - 1, shape->cols);
}

/* Gaps are poisoned. */
static status_t create_x(const device_context_t *device_context, const strided_matrix_t *shape,
                         const float *values, guarded_buffer_t *out) {
    AUTO_FREE uint8_t *bytes = NULL;
    TRY(ALLOCATE(bytes, size_of(shape)));
    memset(bytes, POISON, size_of(shape));
    for (size_t row = 0; row < shape->rows; row++)
        store_as_type(shape->type, values + row * shape->cols, shape->cols,
                      bytes + token_offset(shape, row));
    return guarded_buffer_create(device_context, bytes, size_of(shape), FOR_INPUT, out);
}

static const float *fill_addends(unsigned flags, size_t row, size_t cols, float *values) {
    for (size_t col = 0; col < cols; col++)
        values[col] = epilogue_addend(flags, row, col);
    return values;
}

/* Y can be as large as the weights, so it is never copied if the device uses host memory. Its gaps
 * are poisoned, and unless it is accumulated into, so is the rest. */
static status_t create_y(const device_context_t *device_context, const strided_matrix_t *shape,
                         bool accumulates, float *scratch, guarded_buffer_t *out) {
    AUTO_FREE uint8_t *image = NULL;
    TRY(device_context->platform->has_own_memory
            ? ALLOCATE(image, size_of(shape))
            : guarded_buffer_create(device_context, NULL, size_of(shape), FOR_OUTPUT, out));
    uint8_t *bytes = memset(image ? image : out->bytes, POISON, size_of(shape));
    for (size_t row = 0; accumulates && row < shape->rows; row++)
        store_as_type(shape->type, fill_addends(CALL_ACCUMULATE, row, shape->cols, scratch),
                      shape->cols, bytes + token_offset(shape, row));
    return image ? guarded_buffer_create(device_context, image, size_of(shape), FOR_OUTPUT, out)
                 : OK;
}

static void run_backwards(void *unused, size_t count, opscope_task *task, void *argument) {
    (void)unused;
    while (count > 0)
        task(argument, --count);
}

static status_t collect_y(const strided_matrix_t *shape, const guarded_buffer_t *y,
                          const test_call_t *call, float *values) {
    AUTO_FREE uint8_t *image = NULL;
    if (y->owner->platform->has_own_memory)
        TRY(ALLOCATE(image, y->size));
    TRY(guarded_buffer_read(y, "Y", image));
    const uint8_t *bytes = image ? image : y->bytes;
    for (size_t row = 0, gap = 0; row < shape->rows; gap = offset_of(shape, row++, shape->cols))
        for (; gap < offset_of(shape, row, 0); gap++)
            if (bytes[gap] != POISON)
                return FAIL(CHECK_FAILED, "it wrote outside Y, before row %zu", row);
    for (size_t row = 0; row < shape->rows; row++) {
        float *outputs = test_call_y_row(call, values, row, shape->cols);
        load_as_type(shape->type, bytes + token_offset(shape, row), shape->cols, outputs);
        if (call->on_y_row)
            TRY(call->on_y_row(call->user_data, row, outputs));
    }
    return OK;
}

static status_t call_and_discard(const device_context_t *device_context, const opscope_op *op,
                                 opscope_args args, size_t y_size, const tile_subset_t *subset) {
    SCOPED(guarded_buffer_free) guarded_buffer_t y = {0};
    TRY(guarded_buffer_create(device_context, NULL, y_size, FOR_OUTPUT, &y));
    args.y.pointer = y.bytes;
    return device_context->platform->call(device_context, op, &args, subset);
}

status_t harness_call(const device_context_t *device_context, const opscope_op *op,
                      const test_call_t *call, float *y) {
    const strided_matrix_t x_shape = shape_of(op, call, op->k, 1);
    const strided_matrix_t y_shape = shape_of(op, call, op->n, 2);
    const size_t m = call->m;
    const bool accumulates = call->flags & CALL_ACCUMULATE;
    SCOPED(guarded_buffer_free) guarded_buffer_t input = {0};
    SCOPED(guarded_buffer_free) guarded_buffer_t output = {0};
    SCOPED(guarded_buffer_free) guarded_buffer_t bias = {0};
    SCOPED(guarded_buffer_free) guarded_buffer_t workspace = {0};
    SCOPED(guarded_buffer_free) guarded_buffer_t x_rows = {0};
    SCOPED(guarded_buffer_free) guarded_buffer_t y_rows = {0};
    TRY(create_row_indices(device_context, &x_shape, &x_rows));
    TRY(create_row_indices(device_context, &y_shape, &y_rows));
    TRY(create_x(device_context, &x_shape, call->x, &input));
    TRY(create_y(device_context, &y_shape, accumulates, y, &output));
    if (call->flags & CALL_BIAS)
        TRY(guarded_buffer_create(device_context, fill_addends(CALL_BIAS, 0, op->n, y),
                                  op->n * sizeof *y, FOR_INPUT, &bias));
    TRY(guarded_buffer_create(device_context, NULL, opscope_workspace_size(op, m), FOR_SCRATCH,
                              &workspace));

    opscope_args args = device_context->defaults;
    args.m = m;
    args.x = (opscope_buffer){.pointer = input.bytes, .offset = offset_of(&x_shape, 0, 0)};
    args.y = (opscope_buffer){.pointer = output.bytes, .offset = offset_of(&y_shape, 0, 0)};
    args.workspace.pointer = workspace.bytes;
    args.bias.pointer = bias.bytes;
    args.x_stride = x_shape.stride;
    args.y_stride = y_shape.stride;
    args.x_rows = (const uint32_t *)x_rows.bytes;
    args.y_rows = (const uint32_t *)y_rows.bytes;
    args.accumulate = accumulates;
    opscope_op called = *op;
    if (call->flags & CALL_REVERSED_TASKS) {
        args.parallel_for = run_backwards;
        called.threads = 3;
        called.splits_any_work = true;
    }
    if (call->flags & CALL_REPEATED && device_context->platform->has_own_memory)
        TRY(call_and_discard(device_context, &called, args, output.size, &call->subset));
    TRY(device_context->platform->call(device_context, &called, &args, &call->subset));
    TRY(guarded_buffer_read(&workspace, "the workspace", NULL));
    return collect_y(&y_shape, &output, call, y);
}
