/* Operations on the package's own kernels. The interpreter's lock must be held. */
#ifndef PYTHON_NATIVE_OPERATIONS_H
#define PYTHON_NATIVE_OPERATIONS_H

#include "python/native/module.h"

#include "integrations/libraries.h"

/* They are loaded on first use. */
const library_list_t *kernel_libraries(void);

/* An operation that takes its weights with each call. It lasts as long as the process, and all
 * matrices of a shape and storage share it. NULL is a failure, with opscope_last_error. */
const opscope_op *shared_operation(const opscope_matrix *matrix, const char *activations,
                                   opscope_type io_type, size_t *weight_bytes);

#endif
