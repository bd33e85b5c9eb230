/* Devices, for the programs that verify and time kernels. Nothing here needs a compiler, and every
 * call has finished when it returns. Each of these words has one meaning:
 *
 *   machine         the computer that the program runs on
 *   target          a kind of hardware and its kernel language: cpu, cuda or vulkan (target.h)
 *   platform        a target's functions for finding its devices and running kernels on them
 *   device          one CPU, GPU, simulator or emulator that kernels can run on
 *   device context  a device that has been opened */
#ifndef DEVICE_DEVICE_H
#define DEVICE_DEVICE_H

#include "base/files.h"
#include "device/tile_subset.h"
#include "runtime/model.h"

/* It holds no pointers, so it can be sent to a worker process. */
typedef struct {
    char name[128];
    uint64_t features;
    size_t cache_bytes;  /* of the last level */
    size_t shared_bytes; /* max shared memory for a block; 0 on the CPU */
    size_t threads;      /* 0 on a GPU */
    size_t number;
    unsigned multiprocessors; /* of a GPU, if not its architecture's default; else 0 */
    unsigned driver_version;
    path_t driver; /* the driver library or emulator; empty for the system's, or for none */
    bool is_simulated;
    bool is_emulated; /* a CPU under qemu, or a GPU that a software driver stands in for */
    bool is_software; /* a GPU driver that runs on the CPU; its times say nothing of GPUs */
    bool is_absent;   /* not even simulated, so kernels are compiled but never run */
    /* A call counts as hung after timeout_seconds, plus its multiply-adds at slowest_rate. */
    double timeout_seconds, slowest_rate;
} device_t;

static inline bool is_timed(const device_t *device) {
    return !device->is_simulated && !device->is_emulated && !device->is_absent;
}

/* A report's "verified" field, for kernels that ran on this device. */
static inline const char *verified_on(const device_t *device) {
    if (device->is_absent)
        return "none";
    if (device->is_emulated)
        return "emulator";
    return device->is_simulated ? "simulator" : "device";
}

typedef struct platform platform_t;

/* An open device. Operations point into it, so it must not be moved. */
typedef struct {
    const platform_t *platform;
    device_t device;
    void *native_context; /* opscope_device.context, where the runtime cannot make its own */
    opscope_session session;
    opscope_args defaults; /* only the thread pool or the stream is set */
    void *platform_data;
} device_context_t;

enum { POISON = 0xff }; /* a NaN in every float type */

typedef enum {
    FOR_INPUT,  /* read-only, where the device allows that */
    FOR_OUTPUT, /* zeroed, unless content is given */
    FOR_SCRATCH /* poisoned; on a simulator, left uninitialized */
} memory_use_t;

/* Device memory that exposes out-of-bounds accesses. Each side has a guard page, or a guard band of
 * POISON: reading the band spoils the result, and a write to it is detected afterwards. */
typedef struct {
    const device_context_t *owner;
    uint8_t *bytes;
    size_t size;
    size_t band_before, band_after;
} guarded_buffer_t;

/* Runs before each timed call. It may point the operation at other weights, or replace it. */
typedef struct {
    void (*run)(void *context, opscope_op *op);
    void *context;
} before_call_hook_t;

/* A range of output channels, as fractions of N. */
typedef struct {
    double first, width;
} n_range_t;

struct platform {
    opscope_target target;
    bool has_own_memory;
    bool may_be_absent; /* kernels may be generated with no device to run them */
    /* Some architectures have no emulator, so asking for one of those accepts unverified
     * kernels. */
    bool allows_unverified;
    /* Finds real hardware. UNAVAILABLE says why there is none. */
    status_t (*find_device)(size_t number, size_t threads, device_t *out);
    /* Finds the simulated device nearest to an architecture. NULL if the target has no
     * simulator. */
    status_t (*find_simulator)(uint64_t features, device_t *out);
    /* Finds software that runs kernels with those features, only to verify them. UNAVAILABLE says
     * why there is none. May be NULL. */
    status_t (*find_emulator)(uint64_t features, device_t *out);
    bool (*supports)(const device_t *device, uint64_t features);

    /* Create and destroy native_context, before the session opens and after it closes. May be
     * NULL. */
    status_t (*connect)(device_context_t *device_context);
    void (*disconnect)(device_context_t *device_context);
    status_t (*open)(device_context_t *device_context);
    void (*close)(device_context_t *device_context);
    /* The caller has set out->owner and out->size, and releases `out` even if this fails. */
    status_t (*allocate)(const void *content, memory_use_t use, guarded_buffer_t *out);
    void (*release)(const guarded_buffer_t *memory);
    status_t (*read)(const device_context_t *device_context, const void *address, size_t size,
                     void *out);

    /* A kernel's fault is CHECK_FAILED, where it does not end the process. */
    status_t (*call)(const device_context_t *device_context, const opscope_op *op,
                     const opscope_args *args, const tile_subset_t *subset);
    /* The time of `calls` consecutive calls. */
    status_t (*time)(const device_context_t *device_context, const opscope_op *op,
                     const opscope_args *args, const before_call_hook_t *hook, size_t calls,
                     double *seconds);
    /* For threads that share their cores with other programs; NULL on GPUs. time_uncontended() is
     * what time() would give with a core for each thread. lost_seconds() is a running total of the
     * time that threads waited for a core; only its growth across consecutive calls has meaning. */
    status_t (*time_uncontended)(const device_context_t *device_context, const opscope_op *op,
                                 const opscope_args *args, const before_call_hook_t *hook,
                                 size_t calls, double *seconds);
    double (*lost_seconds)(const device_context_t *device_context);
    /* Estimates the time of a whole call from the work for a range of output channels. M must not
     * exceed one task's. NULL where a call's tasks differ in cost. */
    status_t (*time_partial_call)(const device_context_t *device_context, const opscope_op *op,
                                  const opscope_args *args, n_range_t range, double *seconds);
    /* Whether that is why the last call failed, which is no fault of a kernel. May be NULL. */
    bool (*ran_out_of_memory)(void);
    /* The device's own details of its last failure, or "". May be NULL. */
    const char *(*last_fault)(const device_context_t *device_context);
};

extern const platform_t cpu_platform, cuda_platform, vulkan_platform;

/* supports(), for a platform whose features are bits. */
bool has_every_feature(const device_t *device, uint64_t features);

/* A context that failed to open must still be closed. */
status_t device_context_open(const platform_t *platform, const device_t *device,
                             device_context_t *out);
void device_context_close(device_context_t *device_context);

/* The same device, as opscope_bind_with() takes it. */
opscope_device device_binding(const device_context_t *device_context);
const char *device_driver_path(const device_context_t *device_context);

/* Loads the kernels of an operation whose plans are set, until opscope_unload_kernels(). Code that
 * the device refuses is CHECK_FAILED, unless the driver is too old for any code. */
status_t device_load_kernels(const device_context_t *device_context, opscope_op *op);

/* Returns CHECK_FAILED, with the runtime's last error and the device's details of it. */
status_t device_kernel_failure(const device_context_t *device_context);
/* Converts the status of loading or calling a kernel. A system error becomes
 * device_kernel_failure(); the others keep their meaning. */
status_t device_kernel_status(const device_context_t *device_context, opscope_status outcome);

/* Arguments for a call with dense X and Y, and no bias. */
opscope_args device_call_args(const device_context_t *device_context, size_t m,
                              const guarded_buffer_t *x, const guarded_buffer_t *y,
                              const guarded_buffer_t *workspace);

status_t guarded_buffer_create(const device_context_t *owner, const void *content, size_t size,
                               memory_use_t use, guarded_buffer_t *out);
/* Checks the guard bands, and copies the buffer to `out` unless that is NULL. A write to a band is
 * CHECK_FAILED, with `name` in the message. */
status_t guarded_buffer_read(const guarded_buffer_t *memory, const char *name, void *out);
void guarded_buffer_free(guarded_buffer_t *memory);

#endif
