/* As much of cuBLAS as the GPU kit calls. It multiplies on the host, by BLAS's column-major rules,
 * so that the kit's own check finds any argument that is out of place. */
#include <cuda.h>
#include <library_types.h>
#include <stdlib.h>

enum { SUCCESS = 0, NOT_SUPPORTED = 15, COMPUTE_32F = 68 };

static CUstream stream;

int cublasCreate_v2(void **handle) {
    *handle = (void *)&stream;
    return SUCCESS;
}

int cublasDestroy_v2(void *handle) {
    return handle ? SUCCESS : NOT_SUPPORTED;
}

int cublasGetVersion_v2(void *handle, int *version) {
    *version = 130000;
    return handle ? SUCCESS : NOT_SUPPORTED;
}

int cublasSetStream_v2(void *handle, CUstream new_stream) {
    stream = new_stream;
    return handle ? SUCCESS : NOT_SUPPORTED;
}

int cublasSetWorkspace_v2(void *handle, void *workspace, size_t size) {
    return handle && workspace && size ? SUCCESS : NOT_SUPPORTED;
}

static _Float16 *download(const void *address, size_t stride, size_t columns) {
    _Float16 *copy = calloc(stride * columns, sizeof *copy);
    cuMemcpyDtoH(copy, (CUdeviceptr)address, stride * columns * sizeof *copy);
    return copy;
}

int cublasGemmEx(void *handle, int transposes_a, int transposes_b, int m, int n, int k,
                 const float *alpha, const void *a, int a_type, int a_stride, const void *b,
                 int b_type, int b_stride, const float *beta, void *c, int c_type, int c_stride,
                 int compute_type, int algorithm) {
    if (!handle || a_type != CUDA_R_16F || b_type != CUDA_R_16F || c_type != CUDA_R_16F ||
        compute_type != COMPUTE_32F || algorithm != -1 || *beta != 0)
        return NOT_SUPPORTED;
    CUstreamCaptureStatus capture;
    cuStreamIsCapturing(stream, &capture);
    if (capture != CU_STREAM_CAPTURE_STATUS_NONE) /* something for the graph to hold */
        return (int)cuMemsetD8Async((CUdeviceptr)c, 0, sizeof(_Float16) * c_stride * n, stream);

    _Float16 *left = download(a, a_stride, transposes_a ? m : k);
    _Float16 *right = download(b, b_stride, transposes_b ? k : n), *out = download(c, c_stride, n);
    for (int place = 0; place < m * n; place++) {
        const int i = place % m, j = place / m;
        float sum = 0;
        for (int l = 0; l < k; l++)
            sum += (float)left[transposes_a ? l + i * a_stride : i + l * a_stride] *
                   (float)right[transposes_b ? j + l * b_stride : l + j * b_stride];
        out[i + j * c_stride] = (_Float16)(*alpha * sum);
    }
    const CUresult result = cuMemcpyHtoD((CUdeviceptr)c, out, sizeof *out * c_stride * n);
    free(left), free(right), free(out);
    return (int)result;
}
