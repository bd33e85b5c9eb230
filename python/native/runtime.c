/* Chooses between a runtime's pool and OpenMP's threads. */
#include "python/native/runtime.h"

#include "python/native/threads.h"

#define OWN_FUNCTION(name) .name = opscope_##name,
runtime_t own_runtime = {EACH_RUNTIME_FUNCTION(OWN_FUNCTION)};

static bool has_live_pool(const runtime_t *runtime) {
    return runtime->pool && runtime->pool_generation == threads_generation();
}

opscope_status runtime_choose_threads(runtime_t *runtime, unsigned *openmp_threads,
                                      opscope_args *args) {
    if (*openmp_threads && !runtime->pool_threads && (*openmp_threads == 1 || openmp_is_usable())) {
        args->parallel_for = *openmp_threads > 1 ? openmp_run : NULL;
        args->parallel_context = openmp_threads;
        return OPSCOPE_OK;
    }
    opscope_status status = OPSCOPE_OK;
    if (!has_live_pool(runtime)) {
        runtime->pool = NULL;
        runtime->pool_generation = threads_generation();
        status = runtime->pool_create(runtime->pool_threads, &runtime->pool);
    }
    args->parallel_for = runtime->pool_run;
    args->parallel_context = runtime->pool;
    return status;
}

/* The child of a fork must not join the parent's threads. */
void runtime_stop_pool(runtime_t *runtime) {
    if (has_live_pool(runtime))
        runtime->pool_destroy(runtime->pool);
}
