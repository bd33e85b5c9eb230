/* Stands in for each peer that make bench was not given. */
#include "bench/implementation.h"

__attribute__((weak)) status_t open_ggml(const char *type_name, const matrix_t *weights,
                                         const device_t *gpu, bool repacks, implementation_t *out) {
    (void)type_name, (void)weights, (void)gpu, (void)repacks, (void)out;
    return FAIL(UNAVAILABLE, "ggml is left out: run make bench GGML_DIR=<where it is installed>");
}

__attribute__((weak)) status_t write_gguf(const char *type_name, const matrix_t *weights,
                                          const char *path) {
    (void)weights, (void)path;
    return FAIL(UNAVAILABLE, "%s is left out, since only ggml can quantize to it", type_name);
}

__attribute__((weak)) status_t open_ik_llama(const char *type_name, const matrix_t *weights,
                                             implementation_t *out) {
    (void)type_name, (void)weights, (void)out;
    return FAIL(UNAVAILABLE,
                "ik_llama.cpp is left out: run make bench IK_LLAMA_DIR=<its build folder>");
}

__attribute__((weak)) status_t open_onnxruntime(const char *type_name, const matrix_t *weights,
                                                implementation_t *out) {
    (void)type_name, (void)weights, (void)out;
    return FAIL(UNAVAILABLE,
                "ONNX Runtime is left out: run make bench ONNXRUNTIME_DIR=<where it is installed>");
}

__attribute__((weak)) status_t open_onednn(const char *type_name, const matrix_t *weights,
                                           implementation_t *out) {
    (void)type_name, (void)weights, (void)out;
    return FAIL(UNAVAILABLE,
                "oneDNN is left out: run make bench ONEDNN_DIR=<where it is installed>");
}
