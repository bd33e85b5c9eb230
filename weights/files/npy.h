/* NumPy's .npy, versions 1 to 3. */
#ifndef WEIGHTS_FILES_NPY_H
#define WEIGHTS_FILES_NPY_H

#include "weights/files/tensor_file.h"

bool npy_matches(const mapped_file_t *map);
status_t npy_read(const mapped_file_t *map, const char *name, tensor_file_t *file);

/* Needs only the file's head. The tensor's `bytes` are where that ends, and are not checked. */
status_t npy_read_header(const mapped_file_t *map, stored_tensor_t *out);

/* Writes f32 in C order. */
status_t npy_write(const char *name, const size_t *shape, size_t rank, const float *values);

#endif
