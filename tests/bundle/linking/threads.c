/* Eight threads call one operation at once, each on rows of its own.
 * Usage: threads WEIGHTS alone|pool [share]    The last plants a fault: one workspace for all. */
#include <opscope-model.h>
#include <pthread.h>
#include <string.h>

#include "tests/bundle/linking/caller.h"

enum { CALLERS = 8, CALLS = 4, POOL_THREADS = 4 };

static const opscope_op *op;
static pthread_barrier_t start;

static void *call(void *args) {
    pthread_barrier_wait(&start);
    for (int i = 0; i < CALLS; i++)
        check(opscope_matmul(op, args));
    return NULL;
}

int main(int argc, char **argv) {
    static float x[CALLERS][M * K], y[CALLERS][M * N];
    require(argc > 2, "name the weights, and alone or pool");
    read_x(*x, sizeof x);
    opscope_model *model;
    opscope_instance *instance;
    opscope_pool *pool = NULL;
    const opscope_device cpu = {.size = sizeof cpu, .threads = POOL_THREADS};
    check(opscope_open(&model_kernels, argv[1], &model));
    check(opscope_bind(model, &cpu, &instance));
    if (strcmp(argv[2], "pool") == 0)
        check(opscope_pool_create(POOL_THREADS, &pool));
    op = opscope_at(instance, 0);

    const size_t size = opscope_workspace_size(op, M);
    void *workspaces = malloc(CALLERS * size);
    pthread_t threads[CALLERS];
    opscope_args args[CALLERS];
    pthread_barrier_init(&start, NULL, CALLERS);
    for (size_t i = 0; i < CALLERS; i++) {
        args[i] = (opscope_args){.size = sizeof *args,
                                 .m = M,
                                 .x.pointer = x[i],
                                 .y.pointer = y[i],
                                 .workspace = {.pointer = workspaces, argv[3] ? 0 : i * size},
                                 .parallel_for = pool ? opscope_pool_run : NULL,
                                 .parallel_context = pool};
        require(pthread_create(&threads[i], NULL, call, &args[i]) == 0, "cannot start a thread");
    }
    for (size_t i = 0; i < CALLERS; i++)
        pthread_join(threads[i], NULL);

    write_y(*y, sizeof y);
    free(workspaces);
    opscope_pool_destroy(pool);
    opscope_unbind(instance);
    opscope_close(model);
    return 0;
}
