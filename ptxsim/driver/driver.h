/* What the files of the simulated driver share. One lock is held throughout every call, and work
 * runs as soon as it is submitted, so streams are always idle. Parameters of the API are named
 * after those in cuda.h where the linter insists. */
#ifndef PTXSIM_DRIVER_DRIVER_H
#define PTXSIM_DRIVER_DRIVER_H

#include <cuda.h>
#include <pthread.h>

#include "ptxsim/execute/grid.h"

enum { DEFAULT_SHARED_LIMIT = 48 << 10, MAX_BLOCK_Z = 64, MAX_GRID_YZ = 65535 };
#define DEVICE_MEMORY ((size_t)16 << 30)

typedef enum {
    OBJECT_CONTEXT,
    OBJECT_MODULE,
    OBJECT_FUNCTION,
    OBJECT_STREAM,
    OBJECT_EVENT,
    OBJECT_GRAPH,
    OBJECT_GRAPH_EXEC,
} object_kind_t;

/* The first member of whatever a handle points to. Handles are looked up before they are used, so
 * that a stale one gets an error. */
typedef struct object {
    struct object *older;
    object_kind_t kind;
    const void *parent;                     /* destroying it destroys this */
    void (*release)(struct object *object); /* frees what it holds; may be NULL */
} object_t;

typedef struct {
    int architecture; /* 80 for sm_80 */
    int multiprocessors, threads_per_multiprocessor, blocks_per_multiprocessor;
    int shared_kib, l2_kib, clock_mhz, memory_mhz, memory_bus_bits;
} device_model_t;

struct CUctx_st {
    object_t base;
    CUdevice device;
    bool is_primary;
    unsigned retained;
    CUresult sticky_error;
    failure_t fault;
};

struct CUfunc_st {
    object_t base;
    CUcontext context;
    const program_t *program;
    const kernel_t *kernel;
    int dynamic_shared_limit, carveout;
};

struct CUstream_st {
    object_t base;
    unsigned flags;
    CUstreamCaptureStatus capture_status;
    CUstreamCaptureMode capture_mode;
    pthread_t capturing_thread;
    CUgraph capture;
};

/* Work for a stream: done at once, or recorded in a graph. */
typedef struct operation {
    CUresult (*perform)(const struct operation *operation);
    CUfunction function;
    launch_t launch;
    CUdeviceptr to, from;
    void *host_to;
    const void *host_from;
    size_t size, parameter_size;
    unsigned char value;
} operation_t;

struct CUgraph_st {
    object_t base;
    operation_t *operations;
    size_t count;
};

/* calls.c */
typedef enum { NEEDS_NOTHING, NEEDS_INIT, NEEDS_CONTEXT } call_requirement_t;
CUresult begin_call(call_requirement_t needed);
void end_call(const CUresult *begun);
#define TRY(call)                        \
    do {                                 \
        const CUresult outcome = (call); \
        if (outcome != CUDA_SUCCESS)     \
            return outcome;              \
    } while (0)
/* Takes the lock until the function returns. A context that is needed must not have faulted. */
#define ENTER(needed)                                                             \
    __attribute__((cleanup(end_call))) const CUresult begun = begin_call(needed); \
    TRY(begun)
CUresult fail(CUresult result, const char *format, ...) PRINTF_LIKE(2);
CUresult fail_from(const failure_t *failure);
CUresult require(bool condition, const char *message);
const ptxsim_observer_t *current_observer(void);

/* objects.c */
CUresult object_create(void *handle_out, size_t size, object_kind_t kind, const void *parent);
CUresult object_check(const void *handle, object_kind_t kind);
/* Destroys its children first. */
CUresult object_destroy(void *handle, object_kind_t kind);
void destroy_children(const void *parent);
/* The next of a kind after `previous`, or the first if that is NULL. */
void *next_object(const void *previous, object_kind_t kind);

/* devices.c */
bool is_initialized(void);
CUresult check_device(CUdevice device);
const device_model_t *model_of(CUdevice device);
uint32_t newest_ptx_version(void);

/* contexts.c: NULL if the thread has none. */
CUcontext current_context(void);

/* streams.c */
CUresult submit(CUstream stream, const operation_t *operation);
/* Fails, and invalidates the captures concerned, if a call that allocates or waits is forbidden
 * now. */
CUresult check_not_capturing(const char *call, bool synchronizes);

/* graphs.c */
CUresult graph_create(CUgraph *out);
CUresult graph_record(CUgraph graph, const operation_t *operation);

#endif
