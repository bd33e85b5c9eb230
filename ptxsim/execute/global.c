/* A warp's reads and writes of global memory: their checks, and the sectors that they move. */
#include "ptxsim/execute/global.h"

#include <inttypes.h>
#include <stdlib.h>

enum { SECTOR_SIZE = 32 };

/* Lanes' addresses usually ascend, and then no search is needed. */
INLINE uint32_t count_sectors(const request_t *access, lane_mask_t lanes) {
    uint64_t seen[WARP_SIZE], highest = 0, previous = 0;
    uint32_t count = 0;
    EACH_LANE_OF(lane, lanes) {
        const uint64_t sector = access->address[lane] / SECTOR_SIZE;
        bool is_new = sector != previous;
        for (uint32_t earlier = 0; sector <= highest && is_new && earlier < count; earlier++)
            is_new = seen[earlier] != sector;
        seen[count] = previous = sector;
        count += is_new;
        highest = sector > highest ? sector : highest;
    }
    return count;
}

/* The allocation that the first of `lanes` addresses. Narrows `lanes` to those that address it
 * too. */
INLINE allocation_t *resolve(const warp_t *warp, const request_t *access, lane_mask_t *lanes,
                             const char *access_name) {
    const uint64_t address = access->address[first_lane(*lanes)];
    allocation_t *allocation = global_find(address);
    if (!allocation || allocation->owner != warp->block->launch->owner)
        fault(warp, first_lane(*lanes), FAILURE_BOUNDS,
              "out-of-bounds global %s at 0x%" PRIx64 ", which is in no allocation of this context",
              access_name, address);
    uint64_t differences = 0;
    for (unsigned lane = 0; lane < WARP_SIZE; lane++)
        differences |= access->address[lane] ^ address;
    if (differences >> GLOBAL_SLOT_BITS) {
        EACH_LANE_OF(lane, *lanes) {
            if ((access->address[lane] ^ address) >> GLOBAL_SLOT_BITS)
                *lanes &= ~(1U << lane);
        }
    }
    return allocation;
}

INLINE uint64_t checked_offset(const warp_t *warp, unsigned lane, const allocation_t *allocation,
                               uint64_t address, uint32_t size, const char *access_name) {
    const uint64_t offset = address - allocation->address;
    if (!global_holds(allocation, address, size))
        fault(warp, lane, FAILURE_BOUNDS,
              "out-of-bounds global %s of %u bytes at offset %" PRId64
              " of an allocation of %" PRIu64 " bytes",
              access_name, size, (int64_t)offset, allocation->size);
    return offset;
}

/* An aligned access stays within one word of allocation.written. */
INLINE unsigned bits_of_bytes(uint64_t offset, uint32_t size) {
    return ((1U << size) - 1) << offset % 16;
}

/* Faults if another block of this launch wrote any of these bytes. The allocation's lock is held,
 * and is released before a fault. */
static void check_block_race(const warp_t *warp, unsigned lane, allocation_t *allocation,
                             uint64_t offset, uint32_t size, const char *verb) {
    const block_t *block = warp->block;
    const schedule_t *schedule = block->schedule;
    for (uint64_t byte = offset; byte < offset + size; byte++) {
        const uint32_t run_index = allocation->writers[byte] - schedule->first_serial;
        if (run_index >= schedule->run_count || run_index == (uint32_t)block->run_index)
            continue;
        pthread_mutex_unlock(&allocation->lock);
        const uint64_t other_block = schedule->chosen ? schedule->chosen[run_index] : run_index;
        fault(warp, lane, FAILURE_BLOCK_RACE,
              "race: it %s global memory at offset %" PRIu64 ", which block %s wrote", verb, byte,
              coordinates_of(other_block, block->launch->grid_size).text);
    }
}

void global_flush_tally(traffic_tally_t *tally) {
    allocation_t *source = tally->source;
    if (!source)
        return;
    pthread_mutex_lock(&source->lock);
    source->traffic.sectors += tally->traffic.sectors;
    source->traffic.bytes += tally->traffic.bytes;
    source->traffic.wide_bytes += tally->traffic.wide_bytes;
    pthread_mutex_unlock(&source->lock);
    *tally = (traffic_tally_t){0};
}

static void count_read(block_t *block, allocation_t *source, uint32_t sectors, uint32_t bytes,
                       bool wide) {
    traffic_tally_t *tally = &block->tallies[(source->address >> GLOBAL_SLOT_BITS) % TALLY_COUNT];
    if (tally->source != source) {
        global_flush_tally(tally);
        tally->source = source;
    }
    tally->traffic.sectors += sectors;
    tally->traffic.bytes += bytes;
    tally->traffic.wide_bytes += wide ? bytes : 0;
    block->counters.sectors_read += sectors;
}

VECTORIZED void global_read(warp_t *warp, const request_t *access, const uint32_t *sizes,
                            payload_t *data) {
    check_alignment(warp, access, "global read");
    for (lane_mask_t undone = access->lanes, lanes; (lanes = undone); undone &= ~lanes) {
        allocation_t *source = resolve(warp, access, &lanes, "read");
        uint32_t bytes = 0;
        EACH_LANE_OF(lane, lanes) {
            const uint32_t size = sizes ? sizes[lane] : access->size;
            const uint64_t offset =
                checked_offset(warp, lane, source, access->address[lane], size, "read");
            if (bits_of_bytes(offset, size) & ~(unsigned)source->written[offset / 16])
                fault(warp, lane, FAILURE_UNINITIALIZED,
                      "uninitialized global read of %u bytes at offset %" PRIu64
                      " of an allocation of %" PRIu64 " bytes",
                      size, offset, source->size);
            memcpy(data->words[lane], source->bytes + offset, MAX_ACCESS);
            bytes += size;
        }
        if (atomic_load(&source->last_launch) == warp->block->schedule->first_serial) {
            pthread_mutex_lock(&source->lock);
            EACH_LANE_OF(lane, lanes) {
                check_block_race(warp, lane, source, access->address[lane] - source->address,
                                 sizes ? sizes[lane] : access->size, "reads");
            }
            pthread_mutex_unlock(&source->lock);
        }
        count_read(warp->block, source, count_sectors(access, lanes), bytes, access->size == 16);
    }
}

static void write_lanes(warp_t *warp, allocation_t *allocation, const request_t *access,
                        lane_mask_t lanes, const payload_t *data) {
    const uint32_t first_serial = warp->block->schedule->first_serial;
    pthread_mutex_lock(&allocation->lock);
    if (!allocation->writers &&
        !(allocation->writers = calloc(allocation->size, sizeof(uint32_t)))) {
        pthread_mutex_unlock(&allocation->lock);
        fault(warp, first_lane(lanes), FAILURE_NO_MEMORY, "the host has no memory to track writes");
    }
    if (atomic_load(&allocation->last_launch) != first_serial)
        atomic_store(&allocation->last_launch, first_serial);
    EACH_LANE_OF(lane, lanes) {
        const uint64_t offset = access->address[lane] - allocation->address;
        check_block_race(warp, lane, allocation, offset, access->size, "writes");
        for (uint32_t byte = 0; byte < access->size; byte++)
            allocation->writers[offset + byte] = first_serial + (uint32_t)warp->block->run_index;
        allocation->written[offset / 16] |= (uint16_t)bits_of_bytes(offset, access->size);
        memcpy(allocation->bytes + offset, data->words[lane], access->size);
    }
    pthread_mutex_unlock(&allocation->lock);
}

void global_write(warp_t *warp, const request_t *access, const payload_t *data) {
    check_alignment(warp, access, "global write");
    for (lane_mask_t undone = access->lanes, lanes; (lanes = undone); undone &= ~lanes) {
        allocation_t *allocation = resolve(warp, access, &lanes, "write");
        EACH_LANE_OF(lane, lanes) {
            checked_offset(warp, lane, allocation, access->address[lane], access->size, "write");
        }
        write_lanes(warp, allocation, access, lanes, data);
        warp->block->counters.sectors_written += count_sectors(access, lanes);
    }
}
