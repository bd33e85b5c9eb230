/* Guarded buffers and calls. */
#include "tuner/check/harness.h"

#include <errno.h>
#include <sys/mman.h>
#include <unistd.h>

#include "weights/formats/half.h"

enum {
    POISON = 0xff, /* a NaN in every float type */
    ROW_GAP = 3
};

static size_t page_size(void) {
    return (size_t)sysconf(_SC_PAGESIZE);
}

status guarded_create(const void *content, size_t size, guarded *out) {
    const size_t page = page_size(), usable = round_up(size, page);
    uint8_t *mapping = mmap(NULL, usable + 2 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (mapping == MAP_FAILED)
        return FAIL(SYSTEM_ERROR, "cannot map %zu bytes: %s", size, strerror(errno));
    *out = (guarded){mapping, usable + 2 * page, mapping + page + usable - size};
    if (mprotect(mapping + page, usable, PROT_READ | PROT_WRITE) != 0)
        return FAIL(SYSTEM_ERROR, "cannot allocate %zu bytes: %s", size, strerror(errno));
    memset(mapping + page, POISON, content ? usable - size : usable);
    if (content) {
        memcpy(out->bytes, content, size);
        mprotect(mapping + page, usable, PROT_READ);
    }
    return OK;
}

void guarded_free(guarded *subject) {
    if (subject->mapping)
        munmap(subject->mapping, subject->mapping_size);
    *subject = (guarded){0};
}

float added_by_extras(unsigned extras, size_t row, size_t col) {
    return (extras & WITH_BIAS ? (float)(col % 13) - 6 : 0) +
           (extras & ACCUMULATING ? (float)((3 * row + col) % 11) - 5 : 0);
}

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

/* A matrix of the I/O type whose last row has no gap after it. */
typedef struct {
    opscope_type type;
    size_t rows, cols, stride;
} strided;

static size_t offset_of(const strided *shape, size_t row, size_t col) {
    return (row * shape->stride + col) * opscope_type_size(shape->type);
}

static size_t size_of(const strided *shape) {
    return offset_of(shape, shape->rows - 1, shape->cols);
}

static status create_x(const strided *shape, const float *values, guarded *out) {
    SCOPED(guarded_free) guarded open = {0};
    TRY(guarded_create(NULL, size_of(shape), &open));
    for (size_t row = 0; row < shape->rows; row++)
        store_as_type(shape->type, values + row * shape->cols, shape->cols,
                      open.bytes + offset_of(shape, row, 0));
    return guarded_create(open.bytes, size_of(shape), out);
}

/* `scratch` holds a row of Y. */
static status create_extras(unsigned extras, const strided *shape, float *scratch, const guarded *y,
                            guarded *bias) {
    for (size_t row = 0; extras & ACCUMULATING && row < shape->rows; row++) {
        for (size_t col = 0; col < shape->cols; col++)
            scratch[col] = added_by_extras(ACCUMULATING, row, col);
        store_as_type(shape->type, scratch, shape->cols, y->bytes + offset_of(shape, row, 0));
    }
    for (size_t col = 0; col < shape->cols; col++)
        scratch[col] = added_by_extras(WITH_BIAS, 0, col);
    return extras & WITH_BIAS ? guarded_create(scratch, shape->cols * sizeof *scratch, bias) : OK;
}

static void run_backwards(void *unused, size_t count, opscope_task *task, void *argument) {
    (void)unused;
    while (count > 0)
        task(argument, --count);
}

static status collect_y(const strided *shape, const guarded *y, float *values) {
    const uint8_t *gap = (const uint8_t *)y->mapping + page_size();
    for (size_t row = 0; row < shape->rows; row++) {
        const uint8_t *start = y->bytes + offset_of(shape, row, 0);
        for (; gap < start; gap++)
            if (*gap != POISON)
                return FAIL(CHECK_FAILED, "it wrote outside Y, before row %zu", row);
        load_as_type(shape->type, start, shape->cols, values + row * shape->cols);
        gap = y->bytes + offset_of(shape, row, shape->cols);
    }
    return OK;
}

status harness_call(const opscope_op *op, opscope_pool *pool, const call *request, float *y) {
    const opscope_type type = (opscope_type)op->plans[0]->io_type;
    const size_t m = request->m, gap = request->extras & WITH_GAPS ? ROW_GAP : 0;
    const strided x_shape = {type, m, op->cols, op->cols + gap};
    const strided y_shape = {type, m, op->rows, op->rows + gap};
    SCOPED(guarded_free) guarded input = {0};
    SCOPED(guarded_free) guarded output = {0};
    SCOPED(guarded_free) guarded bias = {0};
    SCOPED(guarded_free) guarded workspace = {0};
    TRY(create_x(&x_shape, request->x, &input));
    TRY(guarded_create(NULL, size_of(&y_shape), &output));
    TRY(guarded_create(NULL, opscope_workspace_size(op, m), &workspace));
    TRY(create_extras(request->extras, &y_shape, y, &output, &bias));

    const opscope_args args = {.size = sizeof args,
                               .m = m,
                               .x.pointer = input.bytes,
                               .y.pointer = output.bytes,
                               .workspace.pointer = workspace.bytes,
                               .bias.pointer = bias.bytes,
                               .x_stride = x_shape.stride,
                               .y_stride = y_shape.stride,
                               .parallel_for =
                                   request->extras & SCATTERED ? run_backwards : opscope_pool_run,
                               .parallel_context = pool,
                               .accumulate = request->extras & ACCUMULATING};
    opscope_op called = *op;
    if (request->extras & SCATTERED) {
        called.threads = 3;
        called.splits_any_work = true;
    }
    TRY(from_runtime(opscope_matmul(&called, &args)));
    return collect_y(&y_shape, &output, y);
}
