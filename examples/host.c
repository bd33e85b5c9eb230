/* Packs a matrix into its own memory, and multiplies by it on its own threads with the built-in
 * kernels; see docs/reference/packing.md. It prints the product with one token of ones.
 * Usage: host STORAGE ROWS COLS < row-major f32 */
#include <opscope-builtin.h>
#include <opscope_pack.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

enum { THREADS = 2 };

static void fail(const char *message) {
    fprintf(stderr, "%s\n", message);
    exit(1);
}

static void check(opscope_status status) {
    if (status != OPSCOPE_OK)
        fail(opscope_last_error());
}

static void *allocate(size_t size) {
    void *memory;
    if (posix_memalign(&memory, 64, size))
        fail("out of memory");
    return memory;
}

typedef struct {
    const opscope_op *op;
    const opscope_args *args;
    opscope_share share;
    pthread_t thread;
} worker_t;

static void wait_for_all(void *barrier) {
    pthread_barrier_wait(barrier);
}

static void *work(void *argument) {
    const worker_t *worker = argument;
    check(opscope_matmul_share(worker->op, worker->args, &worker->share));
    return NULL;
}

static void multiply(const opscope_op *op, const opscope_args *args) {
    pthread_barrier_t barrier;
    pthread_barrier_init(&barrier, NULL, THREADS);
    worker_t workers[THREADS];
    for (size_t i = 0; i < THREADS; i++) {
        const opscope_share share = {sizeof share, i, THREADS, wait_for_all, &barrier};
        workers[i] = (worker_t){.op = op, .args = args, .share = share};
        if (pthread_create(&workers[i].thread, NULL, work, &workers[i]))
            fail("cannot start a thread");
    }
    for (size_t i = 0; i < THREADS; i++)
        pthread_join(workers[i].thread, NULL);
    pthread_barrier_destroy(&barrier);
}

static void pack_standard_input(opscope_matrix *matrix) {
    size_t size;
    check(opscope_packed_size(matrix, &size));
    matrix->weights = allocate(size);
    const size_t count = matrix->rows * matrix->cols;
    float *values = allocate(count * sizeof *values);
    if (fread(values, sizeof *values, count, stdin) != count)
        fail("the input has too few values");
    const opscope_floats floats = {.size = sizeof floats, .values = values, .type = OPSCOPE_F32};
    check(opscope_matrix_from_floats(matrix, &floats, NULL));
    free(values);
}

int main(int argc, char **argv) {
    if (argc != 4)
        fail("Usage: host STORAGE ROWS COLS < row-major f32");
    opscope_matrix matrix = {.size = sizeof matrix,
                             .storage = argv[1],
                             .rows = strtoul(argv[2], NULL, 10),
                             .cols = strtoul(argv[3], NULL, 10)};
    pack_standard_input(&matrix);

    const opscope_kernel_table *libraries[] = {&builtin_kernels};
    const opscope_device cpu = {.size = sizeof cpu, .threads = THREADS};
    const opscope_op_options options = {
        .size = sizeof options, .libraries = libraries, .library_count = 1, .device = &cpu};
    opscope_op *op;
    check(opscope_op_create(&matrix, &options, &op));

    float *x = allocate(matrix.cols * sizeof *x), *y = allocate(matrix.rows * sizeof *y);
    void *workspace = allocate(opscope_workspace_size(op, 1));
    for (size_t k = 0; k < matrix.cols; k++)
        x[k] = 1;
    const opscope_args args = {.size = sizeof args,
                               .m = 1,
                               .x.pointer = x,
                               .y.pointer = y,
                               .workspace.pointer = workspace};
    multiply(op, &args);
    for (size_t n = 0; n < matrix.rows; n++)
        printf("%g\n", y[n]);

    opscope_op_destroy(op);
    free(x), free(y), free(workspace), free(matrix.weights);
    return 0;
}
