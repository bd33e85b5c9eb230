/* NumPy's .npy, versions 1 to 3. */
#ifndef WEIGHTS_FILES_NPY_H
#define WEIGHTS_FILES_NPY_H

#include "weights/files/tensor_file.h"

bool npy_matches(const mapped_file_t *map);
status_t npy_read(const mapped_file_t *map, const char *name, tensor_file_t *file);

/* How long a file that begins with `head` should be; SIZE_MAX on overflow. If its type is not
 * supported, this is the length of its header, and `is_whole` is false. */
status_t npy_declared_size(const mapped_file_t *head, size_t *size, bool *is_whole);

/* Writes f32 in C order. */
status_t npy_write(const char *name, const size_t *shape, size_t rank, const float *values);

#endif
