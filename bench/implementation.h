/* The interface to anything that the benchmark times: our kernels, a peer library's, or a loop that
 * measures one of the machine's limits. */
#ifndef BENCH_IMPLEMENTATION_H
#define BENCH_IMPLEMENTATION_H

#include "probes/select/choice.h"
#include "tuner/search/tuner.h"
#include "tuner/timing/roofline.h"

/* The matmul to prepare for. X is M x K and Y is M x N, both f32. */
typedef struct {
    size_t m, threads;
    const float *x;
    float *y;
    bool is_cold; /* rotate through copies of the weights that together overflow the cache */
} matmul_args_t;

typedef struct implementation implementation_t;
struct implementation {
    short_name_t name;
    short_name_t version; /* of a peer's library */
    bool is_float;        /* on the CPU: it multiplies floats, not int8 */
    bool is_bf16;         /* those floats are bf16 */
    bool is_int16;        /* they are multiplied as int16, at half of int8's rate */
    size_t weight_bytes;
    size_t products; /* matmuls in one call, to amortize its overhead; 0 means 1 */
    void *state;
    status_t (*prepare)(implementation_t *implementation, const matmul_args_t *args);
    void (*call)(implementation_t *implementation);
    /* Puts the last result in Y, if call() does not. May be NULL. */
    void (*collect)(implementation_t *implementation);
    void (*close)(implementation_t *implementation);
};

/* Leaves it empty. An empty one may be freed. */
static inline void implementation_free(implementation_t *implementation) {
    if (implementation->close)
        implementation->close(implementation);
    *implementation = (implementation_t){0};
}

typedef struct {
    const char *format, *activations; /* the second may be NULL */
    const char *weights_path;
    const size_t *batches;
    size_t batch_count, threads;
    effort_t effort;
    const char *target;
    size_t device;
    const char *generator; /* another opscope-gen to run, in place of this program's pipeline */
    bool is_builtin;       /* run the built-in library's kernels on the bundle's weights */
} opscope_request_t;

/* Generates and tunes a bundle beside the weights, opens it, and sets the name of `named`. */
status_t generate_bundle(const opscope_request_t *request, implementation_t *named,
                         opscope_model **model);

/* Our kernels on the CPU, called through libopscope. */
status_t open_opscope_cpu(const opscope_request_t *request, implementation_t *out);
/* The same on a GPU; or if `is_untuned`, the untuned kernel on the same weights. */
status_t open_opscope_gpu(const opscope_request_t *request, bool is_untuned, implementation_t *out);

/* Quantizes the weights with ggml, into a GGUF file. UNAVAILABLE as below. */
status_t write_gguf(const char *type_name, const matrix_t *weights, const char *path);

/* On a Vulkan device, or if that is NULL on the CPU. UNAVAILABLE if the benchmark was built without
 * such a ggml. If it is to repack a type that it cannot, `out` stays empty. */
status_t open_ggml(const char *type_name, const matrix_t *weights, const device_t *gpu,
                   bool repacks, implementation_t *out);
/* These run on the CPU. Each is UNAVAILABLE if the benchmark was built without it, or if its type
 * cannot take the shape. ONNX Runtime's types are named like int4-g32. */
status_t open_ik_llama(const char *type_name, const matrix_t *weights, implementation_t *out);
status_t open_onnxruntime(const char *type_name, const matrix_t *weights, implementation_t *out);
/* Its types are s8, bf16 and f32. */
status_t open_onednn(const char *type_name, const matrix_t *weights, implementation_t *out);
status_t open_openblas(const matrix_t *weights, implementation_t *out);

/* The machine's limits. Each call reads, or computes, `weight_bytes` bytes or operations. */
status_t open_read_bandwidth(implementation_t *out);
status_t open_arithmetic_peak(peak_type_t type, implementation_t *out);

#endif
