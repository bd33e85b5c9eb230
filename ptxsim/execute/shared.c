/* Shared memory and its shadow. The shadow records which thread last wrote and read each byte, and
 * when. Two accesses race if one is a write and no barrier came between, whichever ran first here.
 *
 * The bytes of a 16-byte chunk share one shadow cell until a narrower access divides it, so the
 * wide accesses of a pipelined kernel cost one check each. */
#include "ptxsim/execute/shared.h"

#include <stdlib.h>

#include "ptxsim/execute/order.h"

struct shared_cell {
    access_stamp_t write, read;
    /* An earlier read that is not ordered before `read`, from another warp if there is one. The
     * next writer differs from the thread of at least one of the two reads, so two are enough. */
    access_stamp_t other_read;
};

bool shared_create(shared_memory_t *shared, uint32_t size) {
    shared->size = size;
    shared->chunk_count = size / CHUNK_SIZE + 1;
    shared->bytes = malloc((size_t)size + MAX_ACCESS);
    shared->bytes_per_cell = malloc(shared->chunk_count);
    shared->cells = malloc((size_t)shared->chunk_count * CHUNK_SIZE * sizeof(shared_cell_t));
    return shared->bytes && shared->bytes_per_cell && shared->cells;
}

void shared_destroy(shared_memory_t *shared) {
    free(shared->bytes);
    free(shared->bytes_per_cell);
    free(shared->cells);
}

void shared_reset(shared_memory_t *shared) {
    memset(shared->bytes, 0xff, (size_t)shared->size + MAX_ACCESS);
    memset(shared->bytes_per_cell, CHUNK_SIZE, shared->chunk_count);
    memset(shared->cells, 0, shared->chunk_count * sizeof(shared_cell_t));
}

/* The first cells of all chunks lie together, since mostly no others are used. */
INLINE shared_cell_t *cell_at(const shared_memory_t *shared, uint32_t offset) {
    return &shared->cells[offset % CHUNK_SIZE * shared->chunk_count + offset / CHUNK_SIZE];
}

static void divide_chunk(const shared_memory_t *shared, uint32_t chunk, uint32_t cell_bytes) {
    const uint32_t start = chunk * CHUNK_SIZE, old_cell_bytes = shared->bytes_per_cell[chunk];
    for (uint32_t byte = cell_bytes; byte < CHUNK_SIZE; byte += cell_bytes)
        *cell_at(shared, start + byte) = *cell_at(shared, start + (byte & ~(old_cell_bytes - 1)));
    shared->bytes_per_cell[chunk] = (uint8_t)cell_bytes;
}

/* Makes an access cover whole cells, and returns how many bytes each stands for. */
INLINE uint32_t fit_cells(const shared_memory_t *shared, uint32_t offset, uint32_t size) {
    if (shared->bytes_per_cell[offset / CHUNK_SIZE] > size)
        divide_chunk(shared, offset / CHUNK_SIZE, size);
    return shared->bytes_per_cell[offset / CHUNK_SIZE];
}

static _Noreturn void report_race(const warp_t *warp, unsigned lane, uint32_t offset,
                                  const char *verb, access_stamp_t earlier,
                                  const char *earlier_verb) {
    const block_t *block = warp->block;
    const uint32_t line = origin_of(block, earlier)->line;
    const coordinates_t thread = coordinates_of(thread_of(earlier), block->launch->block_size);
    if (agent_of(earlier) >= MAX_WARPS)
        fault(warp, lane, FAILURE_RACE,
              "race: it %s shared memory at offset %u before it has waited for the mbarrier phase "
              "of the bulk copy at PTX line %u",
              verb, offset, line);
    if (earlier.time == PENDING)
        fault(warp, lane, FAILURE_RACE,
              "race: it %s shared memory at offset %u before thread %s has waited for its "
              "cp.async at PTX line %u",
              verb, offset, thread.text, line);
    fault(warp, lane, FAILURE_RACE,
          "race: it %s shared memory at offset %u, which thread %s %s at PTX line %u, with no "
          "barrier between",
          verb, offset, thread.text, earlier_verb, line);
}

INLINE void check_access(const warp_t *warp, const request_t *access, const char *access_name) {
    const uint32_t limit = warp->block->shared.size;
    uint32_t highest = 0;
    check_alignment(warp, access, access_name);
    for (unsigned lane = 0; lane < WARP_SIZE; lane++)
        highest =
            (uint32_t)access->address[lane] > highest ? (uint32_t)access->address[lane] : highest;
    EACH_LANE_OF(lane, (uint64_t)highest + access->size > limit ? access->lanes : 0) {
        if (access->address[lane] + access->size > limit)
            fault(warp, lane, FAILURE_BOUNDS,
                  "out-of-bounds %s of %u bytes at offset %d, where the block has %u", access_name,
                  access->size, (int32_t)access->address[lane], limit);
    }
}

INLINE void record_read(const warp_t *warp, unsigned lane, shared_cell_t *cell,
                        access_stamp_t now) {
    if (!happens_after(warp, lane, cell->read)) {
        const access_stamp_t other_read = cell->other_read;
        if (agent_of(cell->read) != warp->index || agent_of(other_read) == warp->index ||
            happens_after(warp, lane, other_read))
            cell->other_read = cell->read;
    }
    cell->read = (access_stamp_t){now.time, now.accessor + lane};
}

INLINE void read_cell(const warp_t *warp, unsigned lane, shared_cell_t *cell, uint32_t offset,
                      access_stamp_t now) {
    if (cell->write.time == NEVER)
        fault(warp, lane, FAILURE_UNINITIALIZED,
              "uninitialized shared read at offset %u: no thread writes it, or a barrier "
              "is missing after the write",
              offset);
    if (!happens_after(warp, lane, cell->write))
        report_race(warp, lane, offset, "reads", cell->write, "wrote");
    record_read(warp, lane, cell, now);
}

/* `memory` is a copy, here and below, which the compiler can keep in registers. */
VECTORIZED void shared_read(warp_t *warp, const request_t *access, payload_t *data) {
    const shared_memory_t memory = warp->block->shared;
    const access_stamp_t now = stamp_of(warp, warp->current, warp->block->now);
    const uint32_t size = access->size;
    check_access(warp, access, "shared read");
    EACH_LANE_OF(lane, access->lanes) {
        const uint32_t start = (uint32_t)access->address[lane];
        const uint32_t cell_bytes = fit_cells(&memory, start, size);
        if (cell_bytes == CHUNK_SIZE) {
            read_cell(warp, lane, &memory.cells[start / CHUNK_SIZE], start, now);
        } else {
            for (uint32_t offset = start; offset < start + size; offset += cell_bytes)
                read_cell(warp, lane, cell_at(&memory, offset), offset, now);
        }
        memcpy(data->words[lane], memory.bytes + start, MAX_ACCESS);
    }
}

/* Threads that store the same value by the same instruction, as with a clamped index, do no harm.
 * `value` is NULL if it is not yet known. */
INLINE void check_write(const warp_t *warp, const shared_memory_t *memory, unsigned lane,
                        uint32_t start, uint32_t size, access_stamp_t now, const void *value) {
    const uint32_t cell_bytes = fit_cells(memory, start, size);
    for (uint32_t offset = start; offset < start + size; offset += cell_bytes) {
        const shared_cell_t *cell = cell_at(memory, offset);
        if (!happens_after(warp, lane, cell->write) &&
            !(value && cell->write.accessor / MAX_ACCESSORS == now.accessor / MAX_ACCESSORS &&
              memcmp(memory->bytes + start, value, size) == 0))
            report_race(warp, lane, offset, "writes", cell->write, "wrote");
        if (!happens_after(warp, lane, cell->read))
            report_race(warp, lane, offset, "writes", cell->read, "read");
        if (!happens_after(warp, lane, cell->other_read))
            report_race(warp, lane, offset, "writes", cell->other_read, "read");
    }
}

INLINE void record_write(const shared_memory_t *memory, unsigned lane, uint32_t start,
                         uint32_t size, access_stamp_t now) {
    const shared_cell_t written = {.write = {now.time, now.accessor + lane}};
    if (size == CHUNK_SIZE) {
        memory->bytes_per_cell[start / CHUNK_SIZE] = CHUNK_SIZE;
        memory->cells[start / CHUNK_SIZE] = written;
        return;
    }
    const uint32_t cell_bytes = fit_cells(memory, start, size);
    for (uint32_t offset = start; offset < start + size; offset += cell_bytes)
        *cell_at(memory, offset) = written;
}

/* A copy of a size known here is one move. */
INLINE void store_bytes(uint8_t *to, const void *from, uint32_t size) {
    if (size == 16)
        memcpy(to, from, 16);
    else if (size == 4)
        memcpy(to, from, 4);
    else
        memcpy(to, from, size);
}

VECTORIZED void shared_write(warp_t *warp, const request_t *access, const payload_t *data) {
    const shared_memory_t memory = warp->block->shared;
    const access_stamp_t now = stamp_of(warp, warp->current, warp->block->now);
    check_access(warp, access, "shared write");
    EACH_LANE_OF(lane, access->lanes) {
        const uint32_t start = (uint32_t)access->address[lane];
        check_write(warp, &memory, lane, start, access->size, now, data->words[lane]);
        record_write(&memory, lane, start, access->size, now);
        store_bytes(memory.bytes + start, data->words[lane], access->size);
    }
}

VECTORIZED void shared_reserve(warp_t *warp, const request_t *access) {
    const shared_memory_t memory = warp->block->shared;
    const access_stamp_t pending = stamp_of(warp, warp->current, PENDING);
    check_access(warp, access, "shared write");
    EACH_LANE_OF(lane, access->lanes) {
        const uint32_t start = (uint32_t)access->address[lane];
        check_write(warp, &memory, lane, start, access->size, pending, NULL);
        record_write(&memory, lane, start, access->size, pending);
    }
}

VECTORIZED void shared_deliver(warp_t *warp, const pending_copy_t *copy, lane_mask_t lanes) {
    const shared_memory_t memory = warp->block->shared;
    const access_stamp_t now = stamp_of(warp, copy->origin, warp->block->now);
    const uint32_t size = copy->destination.size;
    EACH_LANE_OF(lane, lanes) {
        const uint32_t start = (uint32_t)copy->destination.address[lane];
        record_write(&memory, lane, start, size, now);
        store_bytes(memory.bytes + start, copy->data.words[lane], size);
    }
}

static void check_chunk_bounds(const warp_t *warp, unsigned lane, uint32_t offset,
                               const char *access_name) {
    if ((uint64_t)offset + CHUNK_SIZE > warp->block->shared.size)
        fault(warp, lane, FAILURE_BOUNDS, "out-of-bounds %s at offset %d, where the block has %u",
              access_name, (int32_t)offset, warp->block->shared.size);
}

void shared_write_async(warp_t *warp, unsigned lane, uint32_t offset, const uint8_t *bytes,
                        access_stamp_t stamp) {
    const shared_memory_t *memory = &warp->block->shared;
    check_chunk_bounds(warp, lane, offset, "bulk copy to shared memory");
    check_write(warp, memory, lane, offset, CHUNK_SIZE, stamp, NULL);
    record_write(memory, 0, offset, CHUNK_SIZE, stamp);
    memcpy(memory->bytes + offset, bytes, CHUNK_SIZE);
}

/* CUTLASS has no proxy fence after cp.async, so only stores need one here. */
const uint8_t *shared_begin_async_read(warp_t *warp, uint32_t start) {
    const block_t *block = warp->block;
    const shared_memory_t *memory = &block->shared;
    check_chunk_bounds(warp, 0, start, "read of shared memory by wgmma");
    const uint32_t cell_bytes = memory->bytes_per_cell[start / CHUNK_SIZE];
    for (uint32_t offset = start; offset < start + CHUNK_SIZE; offset += cell_bytes) {
        shared_cell_t *cell = cell_at(memory, offset);
        read_cell(warp, 0, cell, offset, lane_stamp(warp, 0));
        const instruction_t *writer = origin_of(block, cell->write);
        if (cell->write.time >= block->proxy_fenced.times[agent_of(cell->write)] &&
            agent_of(cell->write) < MAX_WARPS && !writer->is_cp_async)
            fault(warp, 0, FAILURE_RACE,
                  "race: it reads shared memory at offset %u, which was stored at PTX line %u, "
                  "with no fence.proxy.async between",
                  offset, writer->line);
    }
    return memory->bytes + start;
}

void shared_end_async_read(warp_t *warp, uint32_t start, access_stamp_t issued) {
    const shared_memory_t *memory = &warp->block->shared;
    const uint32_t cell_bytes = memory->bytes_per_cell[start / CHUNK_SIZE];
    for (uint32_t offset = start; offset < start + CHUNK_SIZE; offset += cell_bytes) {
        shared_cell_t *cell = cell_at(memory, offset);
        if (cell->write.time >= issued.time)
            fault(warp, 0, FAILURE_RACE,
                  "race: shared memory at offset %u was written at PTX line %u before this wait "
                  "for the wgmma that reads it",
                  offset, origin_of(warp->block, cell->write)->line);
        record_read(warp, 0, cell, (access_stamp_t){warp->block->now, issued.accessor});
    }
}
