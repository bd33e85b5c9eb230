/* A matrix that the package has packed is a weights file of one tensor, in memory. So it says what
 * it is, and whatever holds its bytes, such as a PyTorch buffer, needs no other state.
 *
 * The interpreter's lock must be held for all of these. */
#ifndef PYTHON_NATIVE_PACKED_H
#define PYTHON_NATIVE_PACKED_H

#include "python/native/module.h"

#include "python/native/operations.h"
#include "runtime/weights_file.h"

typedef struct {
    weights_file_t file;
    opscope_matrix matrix;
} packed_t;

/* Checks the directory, and not the weights. */
opscope_status packed_read(const void *bytes, size_t size, packed_t *out);

/* The same as a converter for PyArg_ParseTuple, from an address and a size. */
int as_packed(PyObject *memory, void *out);

/* As shared_operation(). */
const opscope_op *packed_operation(const packed_t *packed, opscope_type io_type);

#endif
