/* A device that has been opened, and what each target provides to run plans on one. */
#ifndef RUNTIME_SESSION_H
#define RUNTIME_SESSION_H

#include <stdbool.h>

#include "runtime/opscope.h"
#include "runtime/opscope_table.h"

typedef struct opscope_executor opscope_executor;

typedef struct {
    const opscope_executor *executor;
    uint64_t features;
    uint32_t threads;         /* on the CPU */
    uint32_t multiprocessors; /* on CUDA */
    void *state;              /* the executor's */
} opscope_session;

/* Where an opscope_slice lies in one call. */
typedef struct {
    uint64_t buffer; /* which of the caller's it lies in, as in opscope_slice */
    opscope_buffer start;
    size_t stride;
} opscope_view;

/* One launch: step number `step` of an operation's plan number `plan`, with its buffers located. */
typedef struct {
    size_t plan, step, tasks;
    bool is_first; /* of the call's launches */
    opscope_view input, output, addend;
    struct opscope_cpu_launch launch; /* the views as addresses, unless the executor has handles */
    void *partial_sums;               /* the workspace of a persistent step's blocks */
} opscope_grid;

struct opscope_executor {
    bool has_handles; /* buffers are handles, each fully aligned at offset 0 */
    /* `driver` is the library to load; NULL takes the system's. */
    opscope_status (*open)(const opscope_device *device, const char *driver, opscope_session *out);
    /* OPSCOPE_UNSUPPORTED says why the device cannot run the plan. */
    opscope_status (*check_plan)(const opscope_session *session, const opscope_plan *plan);
    opscope_status (*launch)(const opscope_op *op, const opscope_grid *grid,
                             const opscope_args *args);

    /* The rest are NULL where code and weights are used in place. */

    void (*close)(opscope_session *session);
    /* Sets op->kernels. Unloading is also how a failed load is cleaned up. */
    opscope_status (*load_kernels)(opscope_op *op);
    void (*unload_kernels)(opscope_op *op);
    /* A `copy` that is not NULL must be discarded, even after a failure. */
    opscope_status (*upload)(const opscope_session *session, const void *bytes, size_t size,
                             const void **copy);
    void (*discard)(const opscope_session *session, const void *copy);
    /* If there is one, uploads may wait for it, and their bytes must last until then. */
    opscope_status (*finish_uploads)(const opscope_session *session);
};

extern const opscope_executor opscope_cpu_executor, opscope_cuda_executor, opscope_vulkan_executor;

/* The CPU executor's launch, for one share of a call. `next_task` is a counter that the shares have
 * in common and that starts at 0; with NULL they take equal ranges. */
void opscope_cpu_launch_share(const opscope_op *op, const opscope_grid *grid,
                              const opscope_share *share, size_t *next_task);

/* As --target spells it; NULL for one that this release does not know. */
const char *opscope_target_name(uint64_t target);

/* The target must be a known one. A session that failed to open must still be closed. */
opscope_status opscope_session_open(const opscope_device *device, const char *driver,
                                    opscope_session *out);
void opscope_session_close(opscope_session *session);

/* Makes an operation's plans ready to launch. Open ones are replaced with sized copies, which last
 * until they are unloaded. */
opscope_status opscope_load_kernels(opscope_op *op);
void opscope_unload_kernels(opscope_op *op);

#endif
