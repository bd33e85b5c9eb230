/* Views tensors, and wraps our own memory as new ones. */
#include "python/native/tensors.h"

#include "base/memory.h"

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

bool view_contiguous(PyObject *object, view_t *out) {
    dl_tensor_t *tensor = &out->tensor;
    if (!exchange || exchange->view_object(object, tensor) != 0) {
        PyErr_Clear();
        return false;
    }
    if (tensor->device_type != DLPACK_CPU || !tensor->data || tensor->rank < 1 ||
        tensor->rank > MAX_RANK)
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

bool view_floats(PyObject *object, view_t *out) {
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

PyObject *new_output(const view_t *x, size_t m, size_t n, void **values) {
    const size_t bytes = saturating_product(m, n * x->tensor.type_bits / 8);
    output_t *y = bytes < PTRDIFF_MAX ? malloc(sizeof *y + ALIGNMENT + bytes) : NULL;
    if (!y)
        return PyErr_NoMemory();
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
    *values = tensor->data;
    void *object;
    return exchange->to_object(&y->managed, &object) == 0 ? object : NULL;
}
