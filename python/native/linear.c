/* A PyTorch layer's whole call: tensors in, and a new tensor out.
 *
 * At M = 1 a small model's product takes a few microseconds, and the weights that stream past have
 * emptied the caches by the next. So this runs as little other code as it can. */
#include "python/native/packed.h"

#include "python/native/dlpack.h"
#include "python/native/runtime.h"
#include "weights/files/dtype.h"

enum { MAX_RANK = 8, ALIGNMENT = 64 };

static const dl_exchange_t *exchange;

PyObject *native_adopt_tensors(PyObject *Py_UNUSED(module), PyObject *capsule) {
    const dl_exchange_t *offered = PyCapsule_GetPointer(capsule, DLPACK_CAPSULE_NAME);
    if (!offered)
        return NULL;
    if (offered->major_version != DLPACK_MAJOR_VERSION || !offered->view_object)
        return fail("this PyTorch has a version of DLPack that opscope does not know");
    exchange = offered;
    Py_RETURN_NONE;
}

typedef struct {
    dl_tensor_t tensor;
    size_t count;
    opscope_type type;
} view_t;

/* Whether the tensor is in the CPU's memory, contiguous, aligned and not empty. */
static bool view_contiguous(PyObject *object, view_t *out) {
    dl_tensor_t *tensor = &out->tensor;
    if (exchange->view_object(object, tensor) != 0) {
        PyErr_Clear();
        return false;
    }
    if (tensor->device_type != DLPACK_CPU || !tensor->data || tensor->rank < 1)
        return false;
    tensor->data = (char *)tensor->data + tensor->byte_offset;
    out->count = 1;
    for (int i = tensor->rank - 1; i >= 0; i--) {
        if (tensor->shape[i] > 1 && tensor->strides[i] != (int64_t)out->count)
            return false;
        out->count *= (size_t)tensor->shape[i];
    }
    return out->count && (uintptr_t)tensor->data * 8 % tensor->type_bits == 0;
}

static bool view_floats(PyObject *object, view_t *out) {
    if (!view_contiguous(object, out))
        return false;
    const unsigned code = out->tensor.type_code, bits = out->tensor.type_bits;
    out->type = code == DLPACK_BFLOAT ? OPSCOPE_BF16 : bits == 16 ? OPSCOPE_F16 : OPSCOPE_F32;
    return (code == DLPACK_FLOAT || code == DLPACK_BFLOAT) && (bits == 16 || bits == 32);
}

/* The values follow it, in the same allocation. */
typedef struct {
    dl_managed_tensor_t managed;
    int64_t shape[MAX_RANK], strides[MAX_RANK];
} output_t;

static void free_output(dl_managed_tensor_t *managed) {
    free(managed);
}

/* Like X, but with rows of N. */
static output_t *allocate_output(const view_t *x, size_t m, size_t n) {
    const size_t bytes = saturating_product(m, n * x->tensor.type_bits / 8);
    output_t *y = bytes < PTRDIFF_MAX ? malloc(sizeof *y + ALIGNMENT + bytes) : NULL;
    if (!y)
        return NULL;
    y->managed =
        (dl_managed_tensor_t){DLPACK_MAJOR_VERSION, .release = free_output, .tensor = x->tensor};
    dl_tensor_t *tensor = &y->managed.tensor;
    tensor->data = (char *)(y + 1) + -(uintptr_t)(y + 1) % ALIGNMENT;
    tensor->byte_offset = 0;
    tensor->shape = y->shape;
    tensor->strides = y->strides;
    int64_t stride = 1;
    for (int i = tensor->rank - 1; i >= 0; i--) {
        y->shape[i] = i == tensor->rank - 1 ? (int64_t)n : x->tensor.shape[i];
        y->strides[i] = stride;
        stride *= y->shape[i];
    }
    return y;
}

/* A 16-bit bias is widened into the start of the workspace. */
static PyObject *multiply(const opscope_op *op, const packed_t *packed, const view_t *x,
                          const view_t *bias, unsigned openmp_threads) {
    const size_t n = packed->matrix.rows, m = x->count / packed->matrix.cols;
    opscope_args args = {.size = sizeof args,
                         .m = m,
                         .x.pointer = x->tensor.data,
                         .bias.pointer = bias->tensor.data,
                         .weights = packed->matrix.weights};
    if (runtime_choose_threads(&own_runtime, &openmp_threads, &args) != OPSCOPE_OK)
        return fail(opscope_last_error());
    const size_t bias_bytes = bias->type == OPSCOPE_F32 ? 0 : n * sizeof(float);
    AUTO_FREE float *workspace = malloc(bias_bytes + opscope_workspace_size(op, m));
    output_t *y = workspace ? allocate_output(x, m, n) : NULL;
    if (!y)
        return PyErr_NoMemory();
    if (bias_bytes) {
        const dtype_t type = {bias->type == OPSCOPE_BF16 ? DTYPE_BFLOAT : DTYPE_FLOAT, 2, false};
        elements_to_floats(type, bias->tensor.data, n, workspace, 1);
        args.bias.pointer = workspace;
    }
    args.workspace = (opscope_buffer){.pointer = workspace, .offset = bias_bytes};
    args.y.pointer = y->managed.tensor.data;

    PyThreadState *python = PyEval_SaveThread();
    const opscope_status status = opscope_matmul(op, &args);
    PyEval_RestoreThread(python);
    if (status != OPSCOPE_OK) {
        free(y);
        return fail(opscope_last_error());
    }
    void *result;
    return exchange->to_object(&y->managed, &result) == 0 ? result : NULL;
}

/* Returns None for whatever the kernels cannot take as it is, for Python to convert or refuse. */
PyObject *native_linear(PyObject *Py_UNUSED(module), PyObject *const *arguments, Py_ssize_t count) {
    if (count != 4)
        return fail("linear takes x, the packed weights, a bias and a number of threads");
    view_t x, bytes, bias = {0};
    packed_t packed;
    if (!exchange || !view_floats(arguments[0], &x) || x.tensor.rank > MAX_RANK ||
        !view_contiguous(arguments[1], &bytes) ||
        (arguments[2] != Py_None && !view_floats(arguments[2], &bias)) ||
        packed_read(bytes.tensor.data, bytes.count, &packed) != OPSCOPE_OK ||
        (size_t)x.tensor.shape[x.tensor.rank - 1] != packed.matrix.cols ||
        (bias.count && bias.count != packed.matrix.rows))
        Py_RETURN_NONE;
    const opscope_op *op = packed_operation(&packed, x.type);
    if (!op)
        return x.type == OPSCOPE_F32 ? fail(opscope_last_error()) : Py_NewRef(Py_None);
    return multiply(op, &packed, &x, &bias, (unsigned)PyLong_AsUnsignedLong(arguments[3]));
}
