/* Makes, finds and frees allocations of global memory. */
#include <stdlib.h>

#include "ptxsim/execute/global.h"

/* An allocation starts well inside its slot, so that an access before it can be blamed on it, and
 * has no more alignment than the driver promises. */
#define START_IN_SLOT (((uint64_t)1 << (GLOBAL_SLOT_BITS - 1)) + 256)

static allocation_t *slots[GLOBAL_SLOT_COUNT];
static uint64_t bytes_in_use;

static uint64_t slot_of(uint64_t address) {
    return (address - generic_window_of(SPACE_GLOBAL)) >> GLOBAL_SLOT_BITS;
}

/* Slots are used in rotation, so that a freed pointer stays invalid for long. */
static bool find_free_slot(uint64_t *slot) {
    static uint64_t next;
    for (unsigned tries = 0; tries < GLOBAL_SLOT_COUNT; tries++) {
        *slot = next++ % GLOBAL_SLOT_COUNT;
        if (!slots[*slot])
            return true;
    }
    return false;
}

allocation_t *global_allocate(uint64_t size, const void *owner) {
    uint64_t slot;
    if (size > START_IN_SLOT / 2 || !find_free_slot(&slot))
        return NULL;
    allocation_t *allocation = malloc(sizeof *allocation);
    if (!allocation)
        return NULL;
    *allocation = (allocation_t){
        .address = generic_window_of(SPACE_GLOBAL) + (slot << GLOBAL_SLOT_BITS) + START_IN_SLOT,
        .size = size,
        .owner = owner,
        .bytes = malloc(size + MAX_ACCESS),
        .written = calloc(size / 16 + 1, sizeof(uint16_t)),
        .lock = PTHREAD_MUTEX_INITIALIZER,
    };
    slots[slot] = allocation;
    bytes_in_use += size;
    if (!allocation->bytes || !allocation->written) {
        global_free(allocation);
        return NULL;
    }
    memset(allocation->bytes, 0xff, size + MAX_ACCESS);
    return allocation;
}

void global_free(allocation_t *allocation) {
    slots[slot_of(allocation->address)] = NULL;
    bytes_in_use -= allocation->size;
    free(allocation->bytes);
    free(allocation->written);
    free(allocation->writers);
    free(allocation->write_stamps);
    free(allocation->releases.items);
    free(allocation);
}

void global_free_all(const void *owner) {
    for (unsigned slot = 0; slot < GLOBAL_SLOT_COUNT; slot++) {
        if (slots[slot] && slots[slot]->owner == owner)
            global_free(slots[slot]);
    }
}

uint64_t global_bytes_in_use(void) {
    return bytes_in_use;
}

allocation_t *global_find(uint64_t address) {
    return slot_of(address) < GLOBAL_SLOT_COUNT ? slots[slot_of(address)] : NULL;
}

static void set_written(allocation_t *allocation, uint64_t offset, unsigned is_written) {
    uint16_t *bits = &allocation->written[offset / 16];
    *bits = (uint16_t)((*bits & ~(1U << offset % 16)) | is_written << offset % 16);
}

void global_mark_written(allocation_t *allocation, uint64_t offset, uint64_t size) {
    uint64_t end = offset + size;
    while (offset < end && offset % 16)
        set_written(allocation, offset++, 1);
    while (offset < end && end % 16)
        set_written(allocation, --end, 1);
    memset(&allocation->written[offset / 16], 0xff, (end - offset) / 8);
}

void global_copy(allocation_t *to, uint64_t to_offset, const allocation_t *from,
                 uint64_t from_offset, uint64_t size) {
    memmove(to->bytes + to_offset, from->bytes + from_offset, size);
    uint64_t done = 0;
    if (to_offset % 16 == 0 && from_offset % 16 == 0) {
        done = size / 16 * 16;
        memmove(&to->written[to_offset / 16], &from->written[from_offset / 16], done / 8);
    }
    for (; done < size; done++) {
        const uint64_t source = from_offset + done;
        set_written(to, to_offset + done, (unsigned)from->written[source / 16] >> source % 16 & 1);
    }
}
