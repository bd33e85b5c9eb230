/* Where kernels run, for the programs that verify and time them: a device, memory on it, and calls
 * that have finished when they return. Nothing here needs a compiler. */
#ifndef DEVICE_DEVICE_H
#define DEVICE_DEVICE_H

#include "base/files.h"
#include "device/tile_subset.h"
#include "runtime/model.h"

/* It holds no pointers, so it can cross to a worker. */
typedef struct {
    char name[128];
    uint64_t features;
    size_t cache_bytes;  /* of the last level */
    size_t shared_bytes; /* the most that a search may give a block; 0 on the CPU */
    size_t threads;      /* 0 on a GPU */
    size_t number;
    unsigned multiprocessors; /* of a GPU, where its architecture does not suggest them; else 0 */
    unsigned driver_version;
    path_t driver; /* the library that reaches it; empty for the system's, or for none */
    bool is_simulated;
    bool is_emulated; /* a CPU by the program in `driver`, or a GPU by a software driver */
    bool is_software; /* a GPU's driver that runs on the CPU, whose times say nothing of GPUs */
    bool is_absent;   /* and with no simulator, so kernels are compiled but never run */
    /* A call is taken to hang after this long, plus its multiply-adds at this rate. */
    double timeout_seconds, slowest_rate;
} device_t;

static inline bool is_timed(const device_t *device) {
    return !device->is_simulated && !device->is_emulated && !device->is_absent;
}

/* Where a report says that kernels which ran there were verified. */
static inline const char *verified_on(const device_t *device) {
    if (device->is_absent)
        return "none";
    if (device->is_emulated)
        return "emulator";
    return device->is_simulated ? "simulator" : "device";
}

typedef struct platform platform_t;

/* Operations point into it, so it must not be moved. */
typedef struct {
    const platform_t *platform;
    device_t device;
    void *native_context; /* for opscope_device, where the runtime cannot make its own */
    opscope_session session;
    opscope_args defaults; /* say only where a call runs: a thread pool, or a stream */
    void *platform_data;   /* the platform's */
} device_context_t;

enum { POISON = 0xff }; /* a NaN in every float type */

typedef enum {
    FOR_INPUT,  /* sealed against writes, where the device can do that */
    FOR_OUTPUT, /* with no content, zeroed */
    FOR_SCRATCH /* has no content: poisoned, or on a simulator left for it to track */
} memory_use_t;

/* Device memory in hostile surroundings. What lies around it either faults, or is a band of poison
 * that spoils a result when read, and shows when written. */
typedef struct {
    const device_context_t *owner;
    uint8_t *bytes;
    size_t size;
    size_t band_before, band_after;
} guarded_buffer_t;

/* Before each call of a timing, gives the operation other weights, or replaces it whole. */
typedef struct {
    void (*run)(void *context, opscope_op *op);
    void *context;
} before_call_hook_t;

/* Some rows of W, as fractions of them all. */
typedef struct {
    double first, width;
} n_range_t;

struct platform {
    opscope_target target;
    bool has_own_memory;
    bool may_be_absent; /* kernels are still worth generating with nothing to run them on */
    /* Some architectures have no emulator, so to name one is to accept kernels that never ran. */
    bool allows_unverified;
    /* Finds real hardware. UNAVAILABLE says why there is none. */
    status_t (*find_device)(size_t number, size_t threads, device_t *out);
    /* Finds the simulated device that is nearest to an architecture. NULL if there are none. */
    status_t (*find_simulator)(uint64_t features, device_t *out);
    /* Finds software that runs kernels with those features, only to verify them. UNAVAILABLE says
     * why there is none. May be NULL. */
    status_t (*find_emulator)(uint64_t features, device_t *out);
    bool (*supports)(const device_t *device, uint64_t features);

    /* Make and end self->context, before the session opens and after it closes. May be NULL. */
    status_t (*connect)(device_context_t *device_context);
    void (*disconnect)(device_context_t *device_context);
    status_t (*open)(device_context_t *device_context);
    void (*close)(device_context_t *device_context);
    /* `out` has its owner and size, and is released even if this fails. */
    status_t (*allocate)(const void *content, memory_use_t use, guarded_buffer_t *out);
    void (*release)(const guarded_buffer_t *memory);
    status_t (*read)(const device_context_t *device_context, const void *address, size_t size,
                     void *out);

    /* A kernel's fault is CHECK_FAILED, where it does not end the process. */
    status_t (*call)(const device_context_t *device_context, const opscope_op *op,
                     const opscope_args *args, const tile_subset_t *subset);
    /* The time that `calls` calls in a row take. */
    status_t (*time)(const device_context_t *device_context, const opscope_op *op,
                     const opscope_args *args, const before_call_hook_t *hook, size_t calls,
                     double *seconds);
    /* For threads that share their cores with other programs; NULL elsewhere. The first is time(),
     * as it would be with a core for each thread. The second is a running total of the time that
     * threads lacked one, whose growth means something only across calls in a row. */
    status_t (*time_uncontended)(const device_context_t *device_context, const opscope_op *op,
                                 const opscope_args *args, const before_call_hook_t *hook,
                                 size_t calls, double *seconds);
    double (*lost_seconds)(const device_context_t *device_context);
    /* The time that one call would take, going by the work for some rows of W. X must have no more
     * rows than a task. NULL where a call's tasks are not so alike. */
    status_t (*time_partial_call)(const device_context_t *device_context, const opscope_op *op,
                                  const opscope_args *args, n_range_t range, double *seconds);
    /* What the device can add about its last failure, or "". May be NULL. */
    const char *(*last_fault)(const device_context_t *device_context);
};

extern const platform_t cpu_platform, cuda_platform, vulkan_platform;

/* runs(), for a platform whose features are bits. */
bool has_every_feature(const device_t *device, uint64_t features);

/* A machine that failed to open must still be closed. */
status_t device_context_open(const platform_t *platform, const device_t *device,
                             device_context_t *out);
void device_context_close(device_context_t *device_context);

/* The same device, as opscope_bind_with() takes it. */
opscope_device device_binding(const device_context_t *device_context);
const char *device_driver_path(const device_context_t *device_context);

/* Readies an operation whose plans are set, until opscope_unload_kernels(). Code that the device
 * refuses is CHECK_FAILED, unless its driver is too old for any. */
status_t device_load_kernels(const device_context_t *device_context, opscope_op *op);

/* Makes the runtime's last failure the kernel's own, with what the device can add. */
status_t device_kernel_failure(const device_context_t *device_context);
/* Of loading or calling a kernel: does that for a system error, and passes others on. */
status_t device_kernel_status(const device_context_t *device_context, opscope_status outcome);

/* For a call on whole rows, with no bias. */
opscope_args device_call_args(const device_context_t *device_context, size_t m,
                              const guarded_buffer_t *x, const guarded_buffer_t *y,
                              const guarded_buffer_t *workspace);

status_t guarded_buffer_create(const device_context_t *owner, const void *content, size_t size,
                               memory_use_t use, guarded_buffer_t *out);
/* A write to the bands is CHECK_FAILED, and `name` is for its message. `out` may be NULL. */
status_t guarded_buffer_read(const guarded_buffer_t *memory, const char *name, void *out);
void guarded_buffer_free(guarded_buffer_t *memory);

#endif
