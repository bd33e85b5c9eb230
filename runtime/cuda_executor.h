/* The state of a session on a CUDA device. */
#ifndef RUNTIME_CUDA_EXECUTOR_H
#define RUNTIME_CUDA_EXECUTOR_H

#include <stdbool.h>

#include "runtime/cuda_driver.h"
#include "runtime/session.h"

typedef struct {
    cuda_driver_t driver;
    int device;
    cuda_properties_t properties;
    void *context;
    bool holds_primary_context;
    bool has_loaded_text; /* PTX was loaded in place of some cubin */
    struct loaded_module *modules;
    uint64_t counter_tag; /* see templates/cuda/split_k.cuh */
} cuda_session_t;

/* Driver calls act on the calling thread's current context, which may be another or none. So the
 * session's is pushed around them. Leave only after entering has succeeded. */
opscope_status opscope_cuda_enter(const cuda_session_t *session);
void opscope_cuda_leave(const cuda_session_t *session);

/* The CUfunction that runs a launch. */
void *opscope_cuda_function(const opscope_op *op, const opscope_grid *grid);
/* The executor's launch(), in cuda_launch.c. */
opscope_status opscope_cuda_launch(const opscope_op *op, const opscope_grid *grid,
                                   const opscope_args *args);

#endif
