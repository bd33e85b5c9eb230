/* ONNX Runtime's C API in this project's terms: its statuses, its log and its tensors. */
#ifndef INTEGRATIONS_ONNXRUNTIME_HOST_H
#define INTEGRATIONS_ONNXRUNTIME_HOST_H

#include <onnxruntime_c_api.h>
#include <stdarg.h>
#include <string.h>

#include "base/memory.h"

/* Nothing newer is called or implemented, so one build serves every later runtime, whichever
 * headers it was made with. Version 23 does not tell a subgraph from the main graph. */
enum { HOST_API_VERSION = 24 };

extern const OrtApi *ort;

/* Sets `ort`, or returns why it cannot. */
OrtStatus *host_connect(const OrtApiBase *base);

/* Earlier runtimes number the fused nodes of each graph from 0, and then fail on the repeats. */
#define FIRST_VERSION_FOR_SUBGRAPHS "1.24.4"
bool host_fuses_in_subgraphs(void);

/* Releases the status. Its message becomes the failure message. */
status_t from_host(OrtStatus *status);
OrtStatus *to_host(status_t status);

#define HOST_TRY(call) TRY(from_host(ort->call))

__attribute__((format(printf, 3, 4))) void say(const OrtLogger *logger, OrtLoggingLevel level,
                                               const char *format, ...);
__attribute__((format(printf, 3, 0))) void say_list(const OrtLogger *logger, OrtLoggingLevel level,
                                                    const char *format, va_list arguments);

/* A view of a contiguous tensor. One that is absent is all zeros. */
typedef struct {
    ONNXTensorElementDataType type;
    size_t rank, count;
    const int64_t *shape;
    const void *data;
} tensor_t;

status_t tensor_view(const OrtValue *value, tensor_t *out);

static inline bool is_present(const tensor_t *tensor) {
    return tensor->type != ONNX_TENSOR_ELEMENT_DATA_TYPE_UNDEFINED;
}

/* False for any type but f32, f16 and bf16. */
bool float_type_of(ONNXTensorElementDataType type, opscope_type *out);

static inline size_t element_size(opscope_type type) {
    return type == OPSCOPE_F32 ? 4 : 2;
}

/* Converts `count` elements from number `first`, and stores them `stride` floats apart. The tensor
 * must be of a type that float_type_of() knows. */
void tensor_to_floats(const tensor_t *tensor, size_t first, size_t count, float *values,
                      size_t stride);

/* All of them, times `factor`, in memory that the caller frees. */
status_t tensor_copy_floats(const tensor_t *tensor, float factor, float **out);

#endif
