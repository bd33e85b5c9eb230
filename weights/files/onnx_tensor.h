/* An ONNX tensor's numbers, which may be raw bytes, a list of their type, or in another file. */
#ifndef WEIGHTS_FILES_ONNX_TENSOR_H
#define WEIGHTS_FILES_ONNX_TENSOR_H

#include "weights/files/onnx.pb-c.h"
#include "weights/files/tensor_file.h"

enum { ONNX_INT64 = 7 };

typedef struct {
    tensor_file_t *file;
    const char *path;    /* of the model, beside which its external data is */
    json_t *map_indices; /* of each file of such data among the file's maps, by its real path */
} onnx_source_t;

void onnx_source_free(onnx_source_t *source);

/* Types are named as in safetensors. Those narrower than a byte are I4, U4, I2, U2 and F4, and are
 * packed through the whole tensor, the first in the lowest bits. */
status_t onnx_tensor_read(onnx_source_t *source, const Onnx__Tensor *message, stored_tensor_t *out);

/* Whether this number is that of f16, bf16, f32 or f64. */
bool onnx_is_float_type(int64_t data_type);

#endif
