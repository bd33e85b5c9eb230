/* One copy of libopscope. The package has its own, for the weights that it packs. Each bundle
 * brings another, which is never too old for it. */
#ifndef PYTHON_NATIVE_RUNTIME_H
#define PYTHON_NATIVE_RUNTIME_H

#include "runtime/opscope.h"

/* clang-format off */
#define EACH_RUNTIME_FUNCTION(DO) \
    DO(last_error) DO(open_bundle) DO(open_library) DO(close) DO(bind) DO(unbind) DO(count) \
    DO(at) DO(describe) DO(workspace_size) DO(matmul) DO(pool_create) DO(pool_run) DO(pool_destroy)
/* clang-format on */

typedef struct {
#define DECLARE_RUNTIME_FUNCTION(name) __typeof__(opscope_##name) *(name);
    EACH_RUNTIME_FUNCTION(DECLARE_RUNTIME_FUNCTION)
    uint32_t pool_threads; /* as the user asked; 0 if PyTorch's threads will do */
    opscope_pool *pool;    /* started by the first call that needs it */
    unsigned pool_generation;
} runtime_t;

extern runtime_t own_runtime;

/* Sets the `parallel_for` of `args`, which then points to `openmp_threads`. That is 0 if the caller
 * has none to lend. The interpreter's lock must be held, since it guards the pool's start. */
opscope_status runtime_choose_threads(runtime_t *runtime, unsigned *openmp_threads,
                                      opscope_args *args);
void runtime_stop_pool(runtime_t *runtime);

#endif
