/* A PyTorch layer's whole call: tensors in, and a new tensor out. Several layers that take the same
 * input may be one call.
 *
 * At M = 1 a small model's product takes a few microseconds, and the weights that stream past have
 * emptied the caches by the next. So this runs as little other code as it can. Both functions
 * return None for what the kernels cannot take as it is, for Python to convert or refuse. */
#include "python/native/packed.h"

#include <stdatomic.h>

#include "python/native/runtime.h"
#include "python/native/tensors.h"
#include "runtime/failure.h"
#include "weights/files/dtype.h"

enum {
    MAX_PRODUCTS = 8,
    MAX_SHARED_TOKENS = 8,    /* with more, it costs too much for each thread to pack X */
    MIN_SHARE_WORK = 1 << 17, /* in multiply-adds */
    STACK_SCRATCH_BYTES = 16 << 10
};

typedef struct {
    const opscope_op *op;
    packed_t packed;
    view_t bias;
    opscope_args args;
} product_t;

typedef struct {
    view_t x;
    size_t m, count;
    product_t *products;
    size_t shares, workspace_bytes; /* each share has a workspace of its own */
    atomic_bool has_failed;
} call_t;

/* The directory is at the end, and would otherwise wait for the header's cache miss. */
static bool read_packed(PyObject *tensor, packed_t *out) {
    view_t bytes;
    if (!view_contiguous(tensor, &bytes))
        return false;
    for (size_t back = 1; back < min_size(bytes.count, 320); back += 64)
        __builtin_prefetch((const char *)bytes.tensor.data + bytes.count - back);
    return packed_read(bytes.tensor.data, bytes.count, out) == OPSCOPE_OK;
}

static bool add_product(call_t *call, PyObject *packed, PyObject *bias) {
    product_t *product = &call->products[call->count++];
    const opscope_matrix *matrix = &product->packed.matrix;
    const view_t *x = &call->x;
    product->bias = (view_t){0};
    if (!read_packed(packed, &product->packed) ||
        (size_t)x->tensor.shape[x->tensor.rank - 1] != matrix->cols ||
        (bias != Py_None &&
         (!view_floats(bias, &product->bias) || product->bias.count != matrix->rows)))
        return false;
    call->m = x->count / matrix->cols;
    product->op = packed_operation(&product->packed, x->type);
    return product->op;
}

static size_t widened_bias_bytes(const product_t *product) {
    return product->bias.type == OPSCOPE_F32 ? 0 : product->bias.count * sizeof(float);
}

/* Returns the bytes of scratch: the widened biases, and then the workspaces. */
static size_t plan_call(call_t *call, unsigned threads) {
    size_t bias_bytes = 0, weights = 0;
    for (const product_t *product = call->products; product < call->products + call->count;
         product++) {
        bias_bytes += widened_bias_bytes(product);
        weights += product->packed.matrix.rows * product->packed.matrix.cols;
        call->workspace_bytes =
            max_size(call->workspace_bytes, opscope_workspace_size(product->op, call->m));
    }
    const bool is_shared = call->count > 1 && call->m <= MAX_SHARED_TOKENS;
    call->shares = is_shared ? min_size(threads, 1 + call->m * weights / MIN_SHARE_WORK) : 1;
    return bias_bytes + call->shares * call->workspace_bytes;
}

/* Returns the outputs in `outputs`, or false with an exception. */
static bool fill_arguments(call_t *call, const opscope_args *threads, char *scratch,
                           PyObject **outputs) {
    for (size_t i = 0; i < call->count; i++) {
        product_t *product = &call->products[i];
        const view_t *bias = &product->bias;
        opscope_args *args = &product->args;
        void *y = NULL;
        outputs[i] = new_output(&call->x, call->m, product->packed.matrix.rows, &y);
        if (!outputs[i])
            return false;
        *args = *threads;
        args->m = call->m;
        args->x.pointer = call->x.tensor.data;
        args->y.pointer = y;
        args->weights = product->packed.matrix.weights;
        args->bias.pointer = widened_bias_bytes(product) ? scratch : bias->tensor.data;
        if (widened_bias_bytes(product))
            elements_to_floats(
                (dtype_t){bias->type == OPSCOPE_BF16 ? DTYPE_BFLOAT : DTYPE_FLOAT, 2, false},
                bias->tensor.data, bias->count, (float *)scratch, 1);
        scratch += widened_bias_bytes(product);
    }
    for (size_t i = 0; i < call->count; i++)
        call->products[i].args.workspace.pointer = scratch;
    return true;
}

static void run_share(void *argument, size_t index) {
    call_t *call = argument;
    const opscope_share share = {.size = sizeof share, .index = index, .count = call->shares};
    for (const product_t *product = call->products; product < call->products + call->count;
         product++) {
        opscope_args args = product->args;
        args.workspace.offset = index * call->workspace_bytes;
        if (opscope_matmul_share(product->op, &args, &share) != OPSCOPE_OK)
            call->has_failed = true;
    }
}

/* Shares wake the threads once for all the products. If one fails, the loop meets the same failure
 * on this thread, which then has its message. */
static opscope_status run_call(call_t *call) {
    const opscope_args *first = &call->products->args;
    if (call->shares > 1) {
        first->parallel_for(first->parallel_context, call->shares, run_share, call);
        if (!call->has_failed)
            return OPSCOPE_OK;
    }
    for (const product_t *product = call->products; product < call->products + call->count;
         product++)
        OPSCOPE_TRY(opscope_matmul(product->op, &product->args));
    return OPSCOPE_OK;
}

/* `outputs` start as NULL, and are the caller's to release even after a failure. */
static bool multiply(call_t *call, PyObject *thread_count, PyObject **outputs) {
    unsigned openmp_threads = (unsigned)PyLong_AsUnsignedLong(thread_count);
    opscope_args threads = {.size = sizeof threads};
    if (runtime_choose_threads(&own_runtime, &openmp_threads, &threads) != OPSCOPE_OK)
        return fail(opscope_last_error());
    float on_stack[STACK_SCRATCH_BYTES / sizeof(float)];
    const size_t size = plan_call(call, openmp_threads);
    AUTO_FREE char *on_heap = size > sizeof on_stack ? malloc(size) : NULL;
    if (size > sizeof on_stack && !on_heap)
        return PyErr_NoMemory();
    if (!fill_arguments(call, &threads, on_heap ? on_heap : (char *)on_stack, outputs))
        return false;
    PyThreadState *python = PyEval_SaveThread();
    const opscope_status status = run_call(call);
    PyEval_RestoreThread(python);
    return status == OPSCOPE_OK || fail(opscope_last_error());
}

PyObject *native_linear(PyObject *Py_UNUSED(module), PyObject *const *arguments, Py_ssize_t count) {
    if (count != 4)
        return fail("linear takes x, the packed weights, a bias and a number of threads");
    product_t product;
    call_t call = {.products = &product};
    if (!view_floats(arguments[0], &call.x) || !add_product(&call, arguments[1], arguments[2]))
        Py_RETURN_NONE;
    PyObject *y = NULL;
    if (!multiply(&call, arguments[3], &y))
        Py_CLEAR(y);
    return y;
}

PyObject *native_linears(PyObject *Py_UNUSED(module), PyObject *arguments) {
    PyObject *x, *packed, *biases, *threads;
    if (!PyArg_ParseTuple(arguments, "OO!O!O", &x, &PyList_Type, &packed, &PyList_Type, &biases,
                          &threads))
        return NULL;
    const Py_ssize_t count = PyList_Size(packed);
    product_t products[MAX_PRODUCTS];
    call_t call = {.products = products};
    if (count < 1 || count > MAX_PRODUCTS || PyList_Size(biases) != count ||
        !view_floats(x, &call.x))
        Py_RETURN_NONE;
    for (Py_ssize_t i = 0; i < count; i++)
        if (!add_product(&call, PyList_GetItem(packed, i), PyList_GetItem(biases, i)))
            Py_RETURN_NONE;
    PyObject *outputs[MAX_PRODUCTS] = {0};
    PyObject *list = multiply(&call, threads, outputs) ? PyList_New(count) : NULL;
    for (Py_ssize_t i = 0; i < count; i++)
        if (list)
            PyList_SetItem(list, i, outputs[i]);
        else
            Py_XDECREF(outputs[i]);
    return list;
}
