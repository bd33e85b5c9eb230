/* Where kernels run, for the programs that verify and time them: a device, memory on it, and calls
 * that have finished when they return. Nothing here needs a compiler. */
#ifndef DEVICE_MACHINE_H
#define DEVICE_MACHINE_H

#include "base/files.h"
#include "device/sample.h"
#include "runtime/model.h"

/* It holds no pointers, so it can cross to a worker. */
typedef struct {
    char name[128];
    uint64_t features;
    size_t cache_bytes;  /* of the last level */
    size_t shared_bytes; /* the most that a search may give a block; 0 on the CPU */
    size_t threads;      /* 0 on a GPU */
    size_t number;
    unsigned processors; /* of a GPU, where its architecture does not suggest them; else 0 */
    unsigned driver_version;
    path driver; /* the library that reaches it; empty for the system's, or for none */
    bool is_simulated;
    bool is_emulated; /* a CPU by the program in `driver`, or a GPU by a software driver */
    bool is_software; /* a GPU's driver that runs on the CPU, whose times say nothing of GPUs */
    bool is_absent;   /* and with no simulator, so kernels are compiled but never run */
    /* A call is taken to hang after this long, plus its multiply-adds at this rate. */
    double patience_seconds, slowest_rate;
} device;

static inline bool is_timed(const device *subject) {
    return !subject->is_simulated && !subject->is_emulated && !subject->is_absent;
}

/* Where a report says that kernels which ran there were verified. */
static inline const char *verified_on(const device *subject) {
    if (subject->is_absent)
        return "none";
    if (subject->is_emulated)
        return "emulator";
    return subject->is_simulated ? "simulator" : "device";
}

typedef struct platform platform;

/* Operations point into it, so it must not be moved. */
typedef struct {
    const platform *platform;
    device device;
    void *context; /* for opscope_device, where the runtime cannot make its own */
    opscope_session session;
    opscope_args defaults; /* say only where a call runs: a thread pool, or a stream */
    void *state;           /* the platform's */
} machine;

enum { POISON = 0xff }; /* a NaN in every float type */

typedef enum {
    FOR_INPUT,  /* sealed against writes, where the device can do that */
    FOR_OUTPUT, /* with no content, zeroed */
    FOR_SCRATCH /* has no content: poisoned, or on a simulator left for it to track */
} memory_use;

/* Device memory in hostile surroundings. What lies around it either faults, or is a band of poison
 * that spoils a result when read, and shows when written. */
typedef struct {
    const machine *owner;
    uint8_t *bytes;
    size_t size;
    size_t band_before, band_after;
} guarded;

/* Before each call of a timing, gives the operation other weights, or replaces it whole. */
typedef struct {
    void (*next)(void *context, opscope_op *op);
    void *context;
} call_supply;

/* Some rows of W, as fractions of them all. */
typedef struct {
    double first, width;
} row_span;

struct platform {
    opscope_target target;
    bool has_own_memory;
    bool may_be_absent; /* kernels are still worth generating with nothing to run them on */
    /* Some architectures have no emulator, so to name one is to accept kernels that never ran. */
    bool ships_untried;
    /* Finds real hardware. UNAVAILABLE says why there is none. */
    status (*find_device)(size_t number, size_t threads, device *out);
    /* Finds the simulated device that is nearest to an architecture. NULL if there are none. */
    status (*find_simulator)(uint64_t features, device *out);
    /* Finds software that runs kernels with those features, only to verify them. UNAVAILABLE says
     * why there is none. May be NULL. */
    status (*find_emulator)(uint64_t features, device *out);
    bool (*runs)(const device *subject, uint64_t features);

    /* Make and end self->context, before the session opens and after it closes. May be NULL. */
    status (*connect)(machine *self);
    void (*disconnect)(machine *self);
    status (*open)(machine *self);
    void (*close)(machine *self);
    /* `out` has its owner and size, and is released even if this fails. */
    status (*allocate)(const void *content, memory_use use, guarded *out);
    void (*release)(const guarded *memory);
    status (*read)(const machine *self, const void *address, size_t size, void *out);

    /* A kernel's fault is CHECK_FAILED, where it does not end the process. */
    status (*call)(const machine *self, const opscope_op *op, const opscope_args *args,
                   const tile_sample *sample);
    /* The time that `calls` calls in a row take. */
    status (*time)(const machine *self, const opscope_op *op, const opscope_args *args,
                   const call_supply *supply, size_t calls, double *seconds);
    /* For threads that share their cores with other programs; NULL elsewhere. The first is time(),
     * as it would be with a core for each thread. The second is a running total of the time that
     * threads lacked one, whose growth means something only across calls in a row. */
    status (*time_on_cores)(const machine *self, const opscope_op *op, const opscope_args *args,
                            const call_supply *supply, size_t calls, double *seconds);
    double (*lost_seconds)(const machine *self);
    /* The time that one call would take, going by the work for some rows of W. X must have no more
     * rows than a task. NULL where a call's tasks are not so alike. */
    status (*time_slice)(const machine *self, const opscope_op *op, const opscope_args *args,
                         row_span span, double *seconds);
    /* What the device can add about its last failure, or "". May be NULL. */
    const char *(*last_fault)(const machine *self);
};

extern const platform cpu_platform, cuda_platform, vulkan_platform;

/* runs(), for a platform whose features are bits. */
bool has_every_feature(const device *subject, uint64_t features);

/* A machine that failed to open must still be closed. */
status machine_open(const platform *kind, const device *subject, machine *out);
void machine_close(machine *self);

/* The same device, as opscope_bind_with() takes it. */
opscope_device machine_binding(const machine *self);
const char *machine_driver(const machine *self);

/* Readies an operation whose plans are set, until opscope_unload_kernels(). Code that the device
 * refuses is CHECK_FAILED, unless its driver is too old for any. */
status machine_load(const machine *self, opscope_op *op);

/* Makes the runtime's last failure the kernel's own, with what the device can add. */
status machine_blame_kernel(const machine *self);
/* Of loading or calling a kernel: does that for a system error, and passes others on. */
status machine_outcome(const machine *self, opscope_status outcome);

/* For a call on whole rows, with no bias. */
opscope_args machine_args(const machine *self, size_t m, const guarded *x, const guarded *y,
                          const guarded *workspace);

status guarded_create(const machine *owner, const void *content, size_t size, memory_use use,
                      guarded *out);
/* A write to the bands is CHECK_FAILED, and `name` is for its message. `out` may be NULL. */
status guarded_read(const guarded *memory, const char *name, void *out);
void guarded_free(guarded *memory);

#endif
