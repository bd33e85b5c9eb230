/* Multiplies one token of ones by the first tensor of a bundle named "model", on a GPU, in this
 * program's own context and stream. The bundle needs --io-type f32; see docs/reference/cuda.md. */
#include <cuda.h>
#include <dlfcn.h>
#include <opscope-model.h>
#include <stdio.h>
#include <stdlib.h>

/* The driver is loaded at run time so that this program starts where there is none. One that links
 * with -lcuda, or uses the CUDA runtime, makes the same calls directly. */
static void *driver;
#define QUOTED(name) #name
#define CUDA(name, ...) \
    require(((__typeof__(&(name)))dlsym(driver, QUOTED(name)))(__VA_ARGS__) == 0, #name " failed")

static void require(int condition, const char *message) {
    if (condition)
        return;
    fprintf(stderr, "%s\n", message);
    exit(1);
}

static void check(opscope_status status) {
    require(status == OPSCOPE_OK, opscope_last_error());
}

/* NULL if there is no GPU, and opscope_bind then says why. */
static CUcontext create_context(void) {
    driver = dlopen("libcuda.so.1", RTLD_NOW);
    if (!driver || ((__typeof__(&cuInit))dlsym(driver, "cuInit"))(0) != CUDA_SUCCESS)
        return NULL;
    CUdevice gpu;
    CUcontext context;
    CUDA(cuDeviceGet, &gpu, 0);
    CUDA(cuDevicePrimaryCtxRetain, &context, gpu);
    CUDA(cuCtxSetCurrent, context);
    return context;
}

static CUdeviceptr allocate(size_t size) {
    CUdeviceptr address = 0;
    if (size)
        CUDA(cuMemAlloc, &address, size);
    return address;
}

static void multiply_ones(const opscope_op *op, CUstream stream) {
    opscope_info info = {.size = sizeof info};
    check(opscope_describe(op, 1, &info));
    require(info.io_type == OPSCOPE_F32, "generate the bundle with --io-type f32");
    float *values = calloc(info.cols + info.rows, sizeof *values);
    require(values != NULL, "out of memory");
    for (size_t k = 0; k < info.cols; k++)
        values[k] = 1;

    const opscope_args args = {.size = sizeof args,
                               .m = 1,
                               .x.handle = allocate(info.cols * sizeof *values),
                               .y.handle = allocate(info.rows * sizeof *values),
                               .workspace.handle = allocate(opscope_workspace_size(op, 1)),
                               .stream = stream};
    CUDA(cuMemcpyHtoD, args.x.handle, values, info.cols * sizeof *values);
    check(opscope_matmul(op, &args)); /* only queues the work */
    CUDA(cuStreamSynchronize, stream);
    CUDA(cuMemcpyDtoH, values, args.y.handle, info.rows * sizeof *values);
    for (size_t n = 0; n < info.rows; n++)
        printf("%g\n", values[n]);

    CUDA(cuMemFree, args.x.handle);
    CUDA(cuMemFree, args.y.handle);
    if (args.workspace.handle)
        CUDA(cuMemFree, args.workspace.handle);
    free(values);
}

int main(int argc, char **argv) {
    const opscope_device gpu = {
        .size = sizeof gpu, .target = OPSCOPE_CUDA, .context = create_context()};
    opscope_model *model;
    opscope_instance *instance;
    check(opscope_open(&model_kernels, argc > 1 ? argv[1] : "weights.opw", &model));
    check(opscope_bind(model, &gpu, &instance)); /* loads kernels, and uploads the weights */

    CUstream stream;
    CUDA(cuStreamCreate, &stream, CU_STREAM_DEFAULT);
    multiply_ones(opscope_at(instance, 0), stream);
    CUDA(cuStreamDestroy, stream);
    opscope_unbind(instance);
    opscope_close(model);
    return 0;
}
