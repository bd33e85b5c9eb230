/* The state of a session on a CUDA device. */
#ifndef RUNTIME_CUDA_EXECUTOR_H
#define RUNTIME_CUDA_EXECUTOR_H

#include <stdbool.h>

#include "runtime/cuda_driver.h"

typedef struct {
    cuda_driver_t driver;
    int device;
    cuda_properties_t properties;
    void *context;
    bool holds_primary_context;
    bool has_loaded_text; /* PTX was loaded in place of some cubin */
    struct loaded_module *modules;
} cuda_session_t;

/* Driver calls act on the calling thread's current context, which may be another or none. So the
 * session's is pushed around them. Leave only after entering has succeeded. */
opscope_status opscope_cuda_enter(const cuda_session_t *session);
void opscope_cuda_leave(const cuda_session_t *session);

#endif
