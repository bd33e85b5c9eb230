/* Global memory. Each allocation lies alone in a wide slot of the address space, so that a stray
 * pointer reaches no other, and knows which of its bytes have been written. */
#ifndef PTXSIM_EXECUTE_GLOBAL_H
#define PTXSIM_EXECUTE_GLOBAL_H

#include <pthread.h>

#include "ptxsim/execute/state.h"

enum { GLOBAL_SLOT_BITS = 36, GLOBAL_SLOT_COUNT = 1 << 16, WINDOW_BITS = 52 };

/* The base of a state space among generic addresses. No host can map these addresses: they are not
 * canonical on x86-64, and belong to the OS kernel on AArch64. */
INLINE uint64_t generic_window_of(state_space_t space) {
    return (uint64_t)(0x18 + space) << WINDOW_BITS;
}

struct allocation {
    uint64_t address, size;
    const void *owner;
    bool is_variable; /* of a module, which frees it */
    uint8_t *bytes;
    uint16_t *written; /* a bit for each byte */
    ptxsim_traffic_t traffic;

    /* Held by a block while it writes, or reads what its launch has written to. */
    pthread_mutex_t lock;
    uint32_t *writers;            /* for each byte, the serial of the last block to write it */
    access_stamp_t *write_stamps; /* for each 16 bytes, of the last write to any of them */
    release_list_t releases;      /* by the atomics of the last launch to write any */
    _Atomic uint32_t last_launch; /* the first serial of the last launch to write any */
};

/* allocations.c: for the host, between launches. */
allocation_t *global_allocate(uint64_t size, const void *owner);
void global_free(allocation_t *allocation);
void global_free_all(const void *owner);
uint64_t global_bytes_in_use(void);
/* The allocation in whose slot an address lies, though perhaps out of its bounds; or NULL. */
allocation_t *global_find(uint64_t address);
void global_mark_written(allocation_t *allocation, uint64_t offset, uint64_t size);
/* Bytes that were never written stay so in the copy. */
void global_copy(allocation_t *to, uint64_t to_offset, const allocation_t *from,
                 uint64_t from_offset, uint64_t size);

INLINE bool global_holds(const allocation_t *allocation, uint64_t address, uint64_t size) {
    const uint64_t offset = address - allocation->address;
    return offset <= allocation->size && size <= allocation->size - offset;
}

/* global.c: for kernels. `sizes` may be NULL, or give each lane fewer bytes than the request. */
void global_read(warp_t *warp, const request_t *access, const uint32_t *sizes, payload_t *data);
void global_write(warp_t *warp, const request_t *access, const payload_t *data);
/* For one lane's bulk copy. The first only checks the bounds. */
void global_check_range(const warp_t *warp, unsigned lane, uint64_t address, uint32_t size);
const uint8_t *global_read_range(warp_t *warp, unsigned lane, uint64_t address, uint32_t size);

/* Each is also the number of values that it takes. */
typedef enum { ATOMIC_LOAD, ATOMIC_ADD, ATOMIC_COMPARE_AND_SWAP } atomic_kind_t;

typedef struct {
    atomic_kind_t kind;
    bool acquires, releases;
    uint64_t address;
    uint32_t size;
    uint64_t values[2];
} atomic_request_t;

/* Returns the old value. It may be one that was never written, which has all bits set. */
uint64_t global_atomic(warp_t *warp, unsigned lane, const atomic_request_t *request);
void global_flush_tally(traffic_tally_t *tally);

#endif
