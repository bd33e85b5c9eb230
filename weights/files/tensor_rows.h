/* Reads a stored tensor's numbers as rows of its last dimension. */
#ifndef WEIGHTS_FILES_TENSOR_ROWS_H
#define WEIGHTS_FILES_TENSOR_ROWS_H

#include "weights/files/tensor_file.h"
#include "weights/rows.h"

/* `tensor` must outlive the reader. Row-major f32 is borrowed from the mapping. */
status tensor_rows(const stored_tensor *tensor, row_reader *out);
status tensor_load(const stored_tensor *tensor, matrix *out);

/* The same bytes, taken for the transpose of a tensor of two dimensions. */
void tensor_transpose(stored_tensor *tensor);

#endif
