/* Calls a CUDA bundle as a framework would. Usage: cuda_caller BUNDLE SCENARIO. X is all ones, and
 * each scenario prints the last row of Y. It fails with the runtime's message. */
#include <cuda.h>
#include <opscope.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define REQUIRE(condition) require(condition, #condition)

enum { M = 3 };

static void require(int is_true, const char *description) {
    if (is_true)
        return;
    fprintf(stderr, "not %s: %s\n", description, opscope_last_error());
    exit(1);
}

typedef struct {
    const opscope_op *op;
    opscope_info info;
    opscope_args args;
} product_t;

static CUdeviceptr filled(size_t count, float value) {
    float *values = malloc(count * sizeof value);
    REQUIRE(values != NULL);
    for (size_t i = 0; i < count; i++)
        values[i] = value;
    CUdeviceptr address;
    REQUIRE(!cuMemAlloc(&address, count * sizeof value));
    REQUIRE(!cuMemcpyHtoD(address, values, count * sizeof value));
    free(values);
    return address;
}

/* Each call adds to Y, so that Y tells how many have run. The workspace is not clear. */
static product_t prepare(const opscope_op *op) {
    product_t out = {op, {.size = sizeof out.info}, {.size = sizeof out.args, .m = M}};
    REQUIRE(!opscope_describe(op, M, &out.info));
    out.args.x.handle = filled(M * out.info.cols, 1);
    out.args.y.handle = filled(M * out.info.rows, 0);
    out.args.workspace.handle = filled(opscope_workspace_size(op, M) / sizeof(float) + 1, 3);
    out.args.accumulate = 1;
    REQUIRE(!cuStreamCreate((CUstream *)&out.args.stream, CU_STREAM_NON_BLOCKING));
    REQUIRE(!cuCtxSynchronize());
    return out;
}

static void print_last_row(const product_t *product) {
    REQUIRE(!cuStreamSynchronize(product->args.stream));
    for (size_t i = (M - 1) * product->info.rows; i < M * product->info.rows; i++) {
        float value;
        REQUIRE(!cuMemcpyDtoH(&value, product->args.y.handle + i * sizeof value, sizeof value));
        printf("%g\n", value);
    }
}

/* In this mode an allocation or a synchronization, on any thread, spoils the capture. */
static void replay_twice(const product_t *product) {
    CUgraph graph;
    CUgraphExec executable;
    REQUIRE(!cuStreamBeginCapture(product->args.stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    REQUIRE(!opscope_matmul(product->op, &product->args));
    REQUIRE(!cuStreamEndCapture(product->args.stream, &graph));
    REQUIRE(!cuGraphInstantiate(&executable, graph, 0));
    for (int i = 0; i < 2; i++)
        REQUIRE(!cuGraphLaunch(executable, product->args.stream));
}

/* A new thread has no current context, and must be left with none. */
static void *call_from_thread(void *argument) {
    const product_t *product = argument;
    REQUIRE(!opscope_matmul(product->op, &product->args));
    CUcontext current;
    REQUIRE(!cuCtxGetCurrent(&current) && !current);
    return NULL;
}

static void call_from_threads(const product_t *first) {
    const product_t calls[] = {*first, prepare(first->op), prepare(first->op)};
    pthread_t threads[3];
    for (size_t i = 0; i < 3; i++)
        REQUIRE(!pthread_create(&threads[i], NULL, call_from_thread, (void *)&calls[i]));
    for (size_t i = 0; i < 3; i++)
        pthread_join(threads[i], NULL);
    print_last_row(&calls[1]);
    print_last_row(&calls[2]);
}

int main(int argc, char **argv) {
    REQUIRE(argc == 3);
    opscope_model *model;
    opscope_instance *instance;
    const opscope_device gpu = {.size = sizeof gpu, .target = OPSCOPE_CUDA};
    REQUIRE(!opscope_open_bundle(argv[1], &model));
    REQUIRE(!opscope_bind(model, &gpu, &instance));

    CUcontext context;
    REQUIRE(!cuCtxGetCurrent(&context) && !context);
    REQUIRE(!cuDevicePrimaryCtxRetain(&context, 0) && !cuCtxSetCurrent(context));
    product_t product = prepare(opscope_at(instance, 0));
    if (strcmp(argv[2], "capture") == 0) {
        replay_twice(&product);
    } else if (strcmp(argv[2], "threads") == 0) {
        call_from_threads(&product);
    } else {
        product.args.m = 0;
        REQUIRE(opscope_workspace_size(product.op, 0) == 0 &&
                !opscope_matmul(product.op, &product.args));
    }
    print_last_row(&product);
    opscope_unbind(instance);
    opscope_close(model);
    return 0;
}
