/* What the simulator's libcuda.so.1 exports besides the driver API. A program finds it with dlsym,
 * and its presence tells that the device is simulated. */
#ifndef PTXSIM_PTXSIM_H
#define PTXSIM_PTXSIM_H

#include <stdbool.h>
#include <stdint.h>

typedef enum {
    PTXSIM_INTEGER, /* with logic, shifts, permutes and comparisons */
    PTXSIM_MOVE,    /* and the like, most of which vanish in machine code */
    PTXSIM_FLOAT,
    PTXSIM_HALF,
    PTXSIM_CONVERT, /* with divisions and other slow arithmetic */
    PTXSIM_MATRIX,
    PTXSIM_GLOBAL, /* with cp.async */
    PTXSIM_SHARED, /* with ldmatrix and shuffles */
    PTXSIM_LOCAL,
    PTXSIM_CONTROL,
    PTXSIM_CLASS_COUNT
} ptxsim_class_t;

/* Of the blocks that ran. Instructions are counted once for each warp. */
typedef struct {
    uint64_t blocks;
    uint64_t instructions[PTXSIM_CLASS_COUNT];
    uint64_t half_multiply_adds, int8_multiply_adds, fp8_multiply_adds; /* of stored values */
    uint64_t sectors_read, sectors_written; /* of 32 bytes, distinct within each request */
    uint64_t shared_wavefronts;             /* passes through the banks, conflicts included */
    uint64_t bank_conflicts;                /* the passes beyond the fewest possible */
    uint64_t
        main_loop_bank_conflicts; /* those inside a loop that has a matrix or f32 multiply-add */
    uint64_t barriers;
} ptxsim_counters_t;

/* Global reads of one allocation. */
typedef struct {
    uint64_t sectors;
    uint64_t bytes, wide_bytes; /* requested; and of those, by 16-byte accesses */
} ptxsim_traffic_t;

/* Watches launches. It is called on the launching thread, and either member may be NULL. */
typedef struct {
    bool (*wants_block)(void *context, const char *kernel, uint64_t block); /* else it is skipped */
    void (*finished)(void *context, const char *kernel, const ptxsim_counters_t *counters);
    void *context;
} ptxsim_observer_t;

typedef struct {
    /* The observer is copied. NULL removes it. */
    void (*observe)(const ptxsim_observer_t *observer);
    /* The traffic of the allocation that holds `address`, since the last call for it. */
    ptxsim_traffic_t (*take_traffic)(uint64_t address);
    /* Why the last failed call failed. A kernel's fault names its PTX line, block and thread. */
    const char *(*last_fault)(void);
} ptxsim_interface_t;

#define PTXSIM_INTERFACE_SYMBOL "ptxsim"

#endif
