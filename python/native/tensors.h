/* PyTorch's tensors, read and made through DLPack. The interpreter's lock must be held. */
#ifndef PYTHON_NATIVE_TENSORS_H
#define PYTHON_NATIVE_TENSORS_H

#include "python/native/module.h"

#include <stdbool.h>

#include "python/native/dlpack.h"
#include "runtime/opscope.h"

typedef struct {
    dl_tensor_t tensor;
    size_t count;
    opscope_type type; /* of floats */
} view_t;

/* False, with no exception, unless the tensor is in the CPU's memory, contiguous, aligned and not
 * empty. Floats must also be of an opscope_type. */
bool view_contiguous(PyObject *object, view_t *out);
bool view_floats(PyObject *object, view_t *out);

/* A tensor like `x`, but with `m` rows of `n`. Its values are to be written at `*values`. */
PyObject *new_output(const view_t *x, size_t m, size_t n, void **values);

#endif
