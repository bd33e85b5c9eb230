/* A warp's reads and writes of global memory: their checks, and the sectors that they move. */
#include "ptxsim/execute/global.h"

#include <inttypes.h>
#include <stdlib.h>

#include "ptxsim/execute/order.h"
#include "ptxsim/execute/releases.h"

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

INLINE allocation_t *allocation_at(const warp_t *warp, unsigned lane, uint64_t address,
                                   const char *access_name) {
    allocation_t *allocation = global_find(address);
    if (!allocation || allocation->owner != warp->block->launch->owner)
        fault(warp, lane, FAILURE_BOUNDS,
              "out-of-bounds global %s at 0x%" PRIx64 ", which is in no allocation of this context",
              access_name, address);
    return allocation;
}

/* Until it waits for the grid before its own, a thread may read only what no kernel writes. */
INLINE void check_grid_dependency(const warp_t *warp, lane_mask_t lanes,
                                  const allocation_t *allocation, bool is_write) {
    lanes &= warp->may_overlap_earlier_grid;
    if (lanes && (is_write || atomic_load(&allocation->last_launch)))
        fault(warp, first_lane(lanes), FAILURE_RACE,
              "race: it %s global memory that an earlier grid may still be using, before "
              "griddepcontrol.wait",
              is_write ? "writes" : "reads");
}

/* The allocation that the first of `lanes` addresses. Narrows `lanes` to those that address it
 * too. */
INLINE allocation_t *resolve(const warp_t *warp, const request_t *access, lane_mask_t *lanes,
                             const char *access_name) {
    const uint64_t address = access->address[first_lane(*lanes)];
    allocation_t *allocation = allocation_at(warp, first_lane(*lanes), address, access_name);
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

/* Faults if another block of this launch wrote any of these bytes, and no atomics order that before
 * this access. The allocation's lock is held, and is released before a fault. */
static void check_block_race(const warp_t *warp, unsigned lane, allocation_t *allocation,
                             uint64_t offset, uint32_t size, const char *verb) {
    const block_t *block = warp->block;
    const schedule_t *schedule = block->schedule;
    for (uint64_t byte = offset; byte < offset + size; byte++) {
        const uint32_t run_index = allocation->writers[byte] - schedule->first_serial;
        const bool is_like_previous = byte > offset && byte % 16 &&
                                      allocation->writers[byte] == allocation->writers[byte - 1];
        if (run_index >= schedule->run_count || run_index == (uint32_t)block->run_index ||
            is_like_previous ||
            was_acquired(warp, lane, run_index, allocation->write_stamps[byte / 16]))
            continue;
        pthread_mutex_unlock(&allocation->lock);
        const uint64_t other_block = block_at(schedule, run_index);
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

INLINE void check_written(const warp_t *warp, unsigned lane, const allocation_t *source,
                          uint64_t offset, uint32_t size) {
    if (bits_of_bytes(offset, size) & ~(unsigned)source->written[offset / 16])
        fault(warp, lane, FAILURE_UNINITIALIZED,
              "uninitialized global read of %u bytes at offset %" PRIu64
              " of an allocation of %" PRIu64 " bytes",
              size, offset, source->size);
}

INLINE bool was_written_in_this_launch(const warp_t *warp, const allocation_t *allocation) {
    return atomic_load(&allocation->last_launch) == warp->block->schedule->first_serial;
}

VECTORIZED void global_read(warp_t *warp, const request_t *access, const uint32_t *sizes,
                            payload_t *data) {
    check_alignment(warp, access, "global read");
    for (lane_mask_t undone = access->lanes, lanes; (lanes = undone); undone &= ~lanes) {
        allocation_t *source = resolve(warp, access, &lanes, "read");
        check_grid_dependency(warp, lanes, source, false);
        uint32_t bytes = 0;
        EACH_LANE_OF(lane, lanes) {
            const uint32_t size = sizes ? sizes[lane] : access->size;
            const uint64_t offset =
                checked_offset(warp, lane, source, access->address[lane], size, "read");
            check_written(warp, lane, source, offset, size);
            memcpy(data->words[lane], source->bytes + offset, MAX_ACCESS);
            bytes += size;
        }
        if (was_written_in_this_launch(warp, source)) {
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

void global_check_range(const warp_t *warp, unsigned lane, uint64_t address, uint32_t size) {
    checked_offset(warp, lane, allocation_at(warp, lane, address, "read"), address, size, "read");
}

const uint8_t *global_read_range(warp_t *warp, unsigned lane, uint64_t address, uint32_t size) {
    allocation_t *source = allocation_at(warp, lane, address, "read");
    const uint64_t offset = checked_offset(warp, lane, source, address, size, "read");
    check_grid_dependency(warp, 1U << lane, source, false);
    for (uint32_t at = 0; at < size; at += 16)
        check_written(warp, lane, source, offset + at, size - at < 16 ? size - at : 16);
    if (was_written_in_this_launch(warp, source)) {
        pthread_mutex_lock(&source->lock);
        check_block_race(warp, lane, source, offset, size, "reads");
        pthread_mutex_unlock(&source->lock);
    }
    const uint64_t sectors = (offset % SECTOR_SIZE + size + SECTOR_SIZE - 1) / SECTOR_SIZE;
    count_read(warp->block, source, (uint32_t)sectors, size, true);
    return source->bytes + offset;
}

static _Noreturn void fail_to_track(const warp_t *warp, unsigned lane, allocation_t *allocation) {
    pthread_mutex_unlock(&allocation->lock);
    fault(warp, lane, FAILURE_NO_MEMORY, "the host has no memory to track writes");
}

/* Takes the allocation's lock. */
static void begin_writing(const warp_t *warp, lane_mask_t lanes, allocation_t *allocation) {
    check_grid_dependency(warp, lanes, allocation, true);
    pthread_mutex_lock(&allocation->lock);
    if (!allocation->writers)
        allocation->writers = calloc(allocation->size, sizeof(uint32_t));
    if (!allocation->write_stamps)
        allocation->write_stamps = calloc(allocation->size / 16 + 1, sizeof(access_stamp_t));
    if (!allocation->writers || !allocation->write_stamps)
        fail_to_track(warp, first_lane(lanes), allocation);
    if (!was_written_in_this_launch(warp, allocation)) {
        allocation->releases.count = 0;
        atomic_store(&allocation->last_launch, warp->block->schedule->first_serial);
    }
}

static void store_bytes(allocation_t *allocation, uint64_t offset, const void *bytes,
                        uint32_t size) {
    allocation->written[offset / 16] |= (uint16_t)bits_of_bytes(offset, size);
    memcpy(allocation->bytes + offset, bytes, size);
}

static void write_lanes(warp_t *warp, allocation_t *allocation, const request_t *access,
                        lane_mask_t lanes, const payload_t *data) {
    const uint32_t serial = warp->block->schedule->first_serial + (uint32_t)warp->block->run_index;
    begin_writing(warp, lanes, allocation);
    EACH_LANE_OF(lane, lanes) {
        const uint64_t offset = access->address[lane] - allocation->address;
        check_block_race(warp, lane, allocation, offset, access->size, "writes");
        for (uint32_t byte = 0; byte < access->size; byte++)
            allocation->writers[offset + byte] = serial;
        allocation->write_stamps[offset / 16] = lane_stamp(warp, lane);
        store_bytes(allocation, offset, data->words[lane], access->size);
    }
    pthread_mutex_unlock(&allocation->lock);
}

/* Atomics race with other blocks' ordinary writes, but not with one another. */
uint64_t global_atomic(warp_t *warp, unsigned lane, const atomic_request_t *request) {
    allocation_t *allocation = allocation_at(warp, lane, request->address, "atomic");
    const uint64_t offset =
        checked_offset(warp, lane, allocation, request->address, request->size, "atomic");
    begin_writing(warp, 1U << lane, allocation);
    check_block_race(warp, lane, allocation, offset, request->size, "has an atomic on");
    uint64_t old = 0;
    memcpy(&old, allocation->bytes + offset, request->size);
    const uint64_t sum = old + request->values[0];
    if (request->kind == ATOMIC_ADD)
        store_bytes(allocation, offset, &sum, request->size);
    if (request->kind == ATOMIC_COMPARE_AND_SWAP && old == request->values[0])
        store_bytes(allocation, offset, &request->values[1], request->size);
    if ((request->acquires && !acquire_releases(warp, lane, allocation, request->address)) ||
        (request->releases && !record_release(warp, lane, allocation, request->address)))
        fail_to_track(warp, lane, allocation);
    pthread_mutex_unlock(&allocation->lock);
    warp->block->counters.sectors_written++;
    return old;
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
