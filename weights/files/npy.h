/* NumPy's .npy, versions 1 to 3. */
#ifndef WEIGHTS_FILES_NPY_H
#define WEIGHTS_FILES_NPY_H

#include "weights/files/tensor_file.h"

bool npy_matches(const mapped_file *map);
status npy_read(const mapped_file *map, const char *name, tensor_file *file);

/* Writes f32 in C order. */
status npy_write(const char *name, const size_t *shape, size_t rank, const float *values);

#endif
