/* Connects to ONNX Runtime, and translates its statuses and tensors. */
#include "integrations/onnxruntime/host.h"

#include <pthread.h>
#include <stdio.h>

#include "weights/files/dtype.h"

const OrtApi *ort;
static const char *version;

/* The first version of the API, which every runtime has, can make a status. */
OrtStatus *host_connect(const OrtApiBase *base) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    const OrtApi *api = base->GetApi(HOST_API_VERSION);
    if (!api) {
        set_failure_message("opscope needs ONNX Runtime 1.%d or later, and this is %s",
                            HOST_API_VERSION, base->GetVersionString());
        return base->GetApi(1)->CreateStatus(ORT_NOT_IMPLEMENTED, failure_message());
    }
    pthread_mutex_lock(&lock);
    if (!ort) {
        ort = api;
        version = base->GetVersionString();
    }
    pthread_mutex_unlock(&lock);
    return ort == api
               ? NULL
               : api->CreateStatus(ORT_FAIL, "opscope already serves another ONNX Runtime in this "
                                             "process; give this one a copy of the file");
}

bool host_fuses_in_subgraphs(void) {
    return strverscmp(version, FIRST_VERSION_FOR_SUBGRAPHS) >= 0;
}

status_t from_host(OrtStatus *status) {
    if (!status)
        return OK;
    set_failure_message("%s", ort->GetErrorMessage(status));
    ort->ReleaseStatus(status);
    return SYSTEM_ERROR;
}

OrtStatus *to_host(status_t status) {
    if (with_context("opscope", status) == OK)
        return NULL;
    return ort->CreateStatus(status == BAD_INPUT ? ORT_INVALID_ARGUMENT : ORT_EP_FAIL,
                             failure_message());
}

void say_list(const OrtLogger *logger, OrtLoggingLevel level, const char *format,
              va_list arguments) {
    char line[MESSAGE_SIZE] = "opscope: ";
    const size_t length = strlen(line);
    vsnprintf(line + length, sizeof line - length, format, arguments);
    ort->ReleaseStatus(ort->Logger_LogMessage(logger, level, line, __FILE__, __LINE__, "say"));
}

void say(const OrtLogger *logger, OrtLoggingLevel level, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    say_list(logger, level, format, arguments);
    va_end(arguments);
}

status_t tensor_view(const OrtValue *value, tensor_t *out) {
    HOST_TRY(GetTensorElementTypeAndShapeDataReference(value, &out->type, &out->shape, &out->rank));
    out->count = 1;
    for (size_t i = 0; i < out->rank; i++)
        out->count *= (size_t)out->shape[i];
    return from_host(ort->GetTensorData(value, &out->data));
}

bool float_type_of(ONNXTensorElementDataType type, opscope_type *out) {
    *out = type == ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT16    ? OPSCOPE_F16
           : type == ONNX_TENSOR_ELEMENT_DATA_TYPE_BFLOAT16 ? OPSCOPE_BF16
                                                            : OPSCOPE_F32;
    return *out != OPSCOPE_F32 || type == ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT;
}

void tensor_to_floats(const tensor_t *tensor, size_t first, size_t count, float *values,
                      size_t stride) {
    opscope_type type;
    float_type_of(tensor->type, &type);
    const dtype_t dtype = {type == OPSCOPE_BF16 ? DTYPE_BFLOAT : DTYPE_FLOAT, element_size(type),
                           false};
    elements_to_floats(dtype, (const uint8_t *)tensor->data + first * dtype.size, count, values,
                       stride);
}

status_t tensor_copy_floats(const tensor_t *tensor, float factor, float **out) {
    TRY(ALLOCATE(*out, tensor->count));
    tensor_to_floats(tensor, 0, tensor->count, *out, 1);
    for (size_t i = 0; factor != 1 && i < tensor->count; i++)
        (*out)[i] *= factor;
    return OK;
}
