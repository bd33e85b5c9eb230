/* A host's opscope_matrix, once it has been checked. */
#ifndef LIBPACK_MATRIX_H
#define LIBPACK_MATRIX_H

#include "libpack/calls.h"
#include "weights/formats/encoded.h"

typedef struct {
    format_t storage;
    size_t rows, cols, count;
    size_t matrix_bytes;
    uint8_t *weights;
} host_matrix_t;

/* For a call that reads or writes the weights. */
opscope_status read_host_matrix(const opscope_matrix *matrix, host_matrix_t *out);

static inline uint8_t *matrix_start(const host_matrix_t *matrix, size_t index) {
    return matrix->weights + index * matrix->matrix_bytes;
}

#endif
