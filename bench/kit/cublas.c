/* cuBLAS, loaded at run time and wrapped as an opscope_op, so that it is captured in a graph, given
 * cold weights and timed exactly as our kernels are. */
#include "base/random.h"
#include "bench/kit/comparisons.h"
#include "jit/cuda/toolkit.h"
#include "runtime/cuda_executor.h"
#include "runtime/failure.h"
#include "weights/formats/reference_gemm.h"

/* From cublas_api.h and library_types.h. */
enum { NOT_TRANSPOSED = 0, TRANSPOSED = 1, REAL_F16 = 2, COMPUTE_F32 = 68, ANY_ALGORITHM = -1 };
enum { WORKSPACE_BYTES = 32 << 20 }; /* what NVIDIA advises for Hopper; others need less */

typedef struct {
    int (*create)(void **handle);
    int (*destroy)(void *handle);
    int (*get_version)(void *handle, int *version);
    int (*set_stream)(void *handle, void *stream);
    int (*set_workspace)(void *handle, void *workspace, size_t size);
    int (*gemm)(void *handle, int a_order, int b_order, int m, int n, int k, const void *alpha,
                const void *a, int a_type, int a_stride, const void *b, int b_type, int b_stride,
                const void *beta, void *c, int c_type, int c_stride, int compute_type,
                int algorithm);
    void *handle;
    const cuda_session_t *entered;
    guarded_buffer_t workspace;
} cublas_t;

static const library_function_t functions[] = {
    {"cublasCreate_v2", offsetof(cublas_t, create)},
    {"cublasDestroy_v2", offsetof(cublas_t, destroy)},
    {"cublasGetVersion_v2", offsetof(cublas_t, get_version)},
    {"cublasSetStream_v2", offsetof(cublas_t, set_stream)},
    {"cublasSetWorkspace_v2", offsetof(cublas_t, set_workspace)},
    {"cublasGemmEx", offsetof(cublas_t, gemm)},
    {0}};

static status_t check(int result, const char *action) {
    return result ? FAIL(SYSTEM_ERROR, "cuBLAS cannot %s: status %d", action, result) : OK;
}

static status_t cublas_open(const device_context_t *device_context, cublas_t *out, int *version) {
    void *library = open_toolkit_library("cublas");
    if (!library || opscope_find_functions(library, functions, out))
        return FAIL(UNAVAILABLE, "neither libcublas.so.13 nor .12 was found");
    TRY(status_from_runtime(opscope_cuda_enter(device_context->session.state)));
    out->entered = device_context->session.state;
    TRY(guarded_buffer_create(device_context, NULL, WORKSPACE_BYTES, FOR_SCRATCH, &out->workspace));
    TRY(check(out->create(&out->handle), "start"));
    TRY(check(out->get_version(out->handle, version), "tell its version"));
    TRY(check(out->set_stream(out->handle, device_context->defaults.stream), "take a stream"));
    /* With none of its own, it would allocate during a capture. */
    return check(out->set_workspace(out->handle, out->workspace.bytes, WORKSPACE_BYTES),
                 "take a workspace");
}

static void cublas_close(cublas_t *cublas) {
    if (cublas->handle)
        cublas->destroy(cublas->handle);
    guarded_buffer_free(&cublas->workspace);
    if (cublas->entered)
        opscope_cuda_leave(cublas->entered);
}

/* To cuBLAS, which is column-major, this is Y^T = (W^T)^T X^T. */
static opscope_status launch(const opscope_op *op, const opscope_grid *grid,
                             const opscope_args *args) {
    (void)args;
    const cublas_t *cublas = op->session->state;
    const struct opscope_launch *call = &grid->launch.call;
    const float alpha = 1, beta = 0;
    const int result = cublas->gemm(
        cublas->handle, TRANSPOSED, NOT_TRANSPOSED, (int)op->n, (int)call->m, (int)op->k, &alpha,
        call->weights, REAL_F16, (int)op->k, call->input, REAL_F16, (int)call->input_stride, &beta,
        call->output, REAL_F16, (int)call->output_stride, COMPUTE_F32, ANY_ALGORITHM);
    return result ? OPSCOPE_FAIL(OPSCOPE_SYSTEM_ERROR, "cublasGemmEx failed with status %d", result)
                  : OPSCOPE_OK;
}

static status_t gaussian_f16_matrix(size_t rows, size_t cols, matrix_t *out) {
    TRY(matrix_create(rows, cols, out));
    rng_t random = {rows};
    for (size_t i = 0; i < rows * cols; i++)
        out->owned[i] = round_to_type(OPSCOPE_F16, random_gaussian(&random));
    return OK;
}

/* This call also lets cuBLAS load its kernels for m rows, which it could not do while captured. */
static status_t check_product(const device_context_t *device_context, opscope_op op,
                              const matrix_t *weights, const buffer_t *f16_weights, size_t m) {
    SCOPED(matrix_free) matrix_t x = {0};
    SCOPED(guarded_buffer_free) guarded_buffer_t uploaded = {0};
    AUTO_FREE float *y = NULL;
    AUTO_FREE double *expected = NULL;
    TRY(gaussian_f16_matrix(m, op.k, &x));
    TRY(ALLOCATE(y, m * op.n));
    TRY(guarded_buffer_create(device_context, f16_weights->data, f16_weights->size, FOR_INPUT,
                              &uploaded));
    op.weights = uploaded.bytes;
    TRY(harness_call(device_context, &op, &(test_call_t){.m = m, .x = x.values}, y));
    const row_reader_t reader = matrix_rows(weights);
    TRY(reference_gemm_original(&reader, &(matrix_t){1, op.k, matrix_row(&x, m - 1), NULL},
                                &expected));
    const double error = relative_output_error(expected, y + (m - 1) * op.n, op.n);
    return error < 1e-2 ? OK : FAIL(CHECK_FAILED, "cuBLAS's product is off by %.2g", error);
}

status_t time_cublas(const device_context_t *device_context, size_t n, size_t k,
                     const size_t *batches, size_t count, double *seconds, int *version) {
    SCOPED(cublas_close) cublas_t cublas = {0};
    TRY(cublas_open(device_context, &cublas, version));
    const opscope_step step = {
        .input = {OPSCOPE_X, 0, 0}, .output = {OPSCOPE_Y, 0, 0}, .rows_per_task = 1};
    const opscope_plan plan = {.io_type = OPSCOPE_F16,
                               .row_multiple = 1,
                               .step_count = 1,
                               .steps = (const opscope_step *[]){&step}};
    const opscope_session session = {.executor = &(opscope_executor){.launch = launch},
                                     .state = &cublas};
    const opscope_op op = {.session = &session,
                           .n = n,
                           .k = k,
                           .plans = (const opscope_plan *[]){&plan},
                           .plan_count = 1};

    SCOPED(matrix_free) matrix_t weights = {0};
    SCOPED(buffer_free) buffer_t f16_weights = {0};
    TRY(gaussian_f16_matrix(n, k, &weights));
    void *destination = buffer_extend(&f16_weights, n * k * 2);
    TRY(buffer_status(&f16_weights));
    store_as_type(OPSCOPE_F16, weights.values, n * k, destination);
    for (size_t i = 0; i < count; i++)
        TRY(check_product(device_context, op, &weights, &f16_weights, batches[i]));
    return time_batches(device_context, &op, f16_weights.data, f16_weights.size, batches, count,
                        seconds);
}
