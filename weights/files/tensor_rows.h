/* Reads a stored tensor's numbers as rows of its last dimension. */
#ifndef WEIGHTS_FILES_TENSOR_ROWS_H
#define WEIGHTS_FILES_TENSOR_ROWS_H

#include "weights/files/tensor_file.h"
#include "weights/row_reader.h"

/* `tensor` must outlive the reader. Row-major f32 is borrowed from the mapping. */
status_t tensor_rows(const stored_tensor_t *tensor, row_reader_t *out);
status_t tensor_load(const stored_tensor_t *tensor, matrix_t *out);

/* The same bytes, taken for the transpose of a tensor of two dimensions. */
void tensor_transpose(stored_tensor_t *tensor);

#endif
