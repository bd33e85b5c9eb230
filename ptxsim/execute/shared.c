/* Shared memory and its shadow. The shadow remembers who last wrote and read each byte, and when.
 * Two accesses race if one is a write and no barrier came between, whichever ran first here.
 *
 * The bytes of a 16-byte chunk share one cell until a narrower access divides it, so the wide
 * accesses of a pipelined kernel cost one check each. */
#include "ptxsim/execute/shared.h"

#include <stdlib.h>

enum { CHUNK_SIZE = 16, NEVER = 0 };
#define PENDING UINT32_MAX

typedef struct {
    uint32_t time;
    uint32_t author; /* the instruction's position times MAX_THREADS, plus the thread */
} stamp_t;

struct shared_cell {
    stamp_t write, read;
    /* One that `read` does not follow, of another warp if there is one. Whoever writes next
     * differs from the author of one of the two, so more need not be kept. */
    stamp_t other_read;
};

bool shared_create(shared_memory_t *self, uint32_t size) {
    self->size = size;
    self->chunk_count = size / CHUNK_SIZE + 1;
    self->bytes = malloc((size_t)size + MAX_ACCESS);
    self->grains = malloc(self->chunk_count);
    self->cells = malloc((size_t)self->chunk_count * CHUNK_SIZE * sizeof(shared_cell_t));
    return self->bytes && self->grains && self->cells;
}

void shared_destroy(shared_memory_t *self) {
    free(self->bytes);
    free(self->grains);
    free(self->cells);
}

void shared_reset(shared_memory_t *self) {
    memset(self->bytes, 0xff, (size_t)self->size + MAX_ACCESS);
    memset(self->grains, CHUNK_SIZE, self->chunk_count);
    memset(self->cells, 0, self->chunk_count * sizeof(shared_cell_t));
}

/* The first cells of all chunks lie together, since mostly no others are used. */
INLINE shared_cell_t *cell_at(const shared_memory_t *self, uint32_t offset) {
    return &self->cells[offset % CHUNK_SIZE * self->chunk_count + offset / CHUNK_SIZE];
}

static void divide_chunk(const shared_memory_t *self, uint32_t chunk, uint32_t grain) {
    const uint32_t start = chunk * CHUNK_SIZE, old_grain = self->grains[chunk];
    for (uint32_t byte = grain; byte < CHUNK_SIZE; byte += grain)
        *cell_at(self, start + byte) = *cell_at(self, start + (byte & ~(old_grain - 1)));
    self->grains[chunk] = (uint8_t)grain;
}

/* Makes an access cover whole cells, and returns how many bytes each stands for. */
INLINE uint32_t fit_cells(const shared_memory_t *self, uint32_t offset, uint32_t size) {
    if (self->grains[offset / CHUNK_SIZE] > size)
        divide_chunk(self, offset / CHUNK_SIZE, size);
    return self->grains[offset / CHUNK_SIZE];
}

/* That of lane 0, to which a lane's number is added. */
INLINE stamp_t stamp_of(const warp_t *self, const instruction_t *in, uint32_t time) {
    const uint32_t position = (uint32_t)(in - self->block->kernel->code);
    return (stamp_t){time, position * MAX_THREADS + self->index * WARP_SIZE};
}

INLINE uint32_t warp_of(stamp_t event) {
    return event.author % MAX_THREADS / WARP_SIZE;
}

INLINE bool follows(const warp_t *self, unsigned lane, stamp_t event) {
    if (event.time < self->warp_seen[warp_of(event)])
        return true;
    if (event.time == PENDING || warp_of(event) != self->index)
        return false;
    const unsigned author = event.author % WARP_SIZE;
    return author == lane || event.time < self->lane_seen[lane][author];
}

static _Noreturn void report_race(const warp_t *self, unsigned lane, uint32_t offset,
                                  const char *verb, stamp_t rival, const char *rival_verb) {
    const block_t *home = self->block;
    const uint32_t line = home->kernel->code[rival.author / MAX_THREADS].line;
    const coordinates_t thread =
        coordinates_of(rival.author % MAX_THREADS, home->launch->block_size);
    if (rival.time == PENDING)
        fault(self, lane, FAILURE_RACE,
              "race: it %s shared memory at offset %u before thread %s has waited for its "
              "cp.async at PTX line %u",
              verb, offset, thread.text, line);
    fault(self, lane, FAILURE_RACE,
          "race: it %s shared memory at offset %u, which thread %s %s at PTX line %u, with no "
          "barrier between",
          verb, offset, thread.text, rival_verb, line);
}

INLINE void check_access(const warp_t *self, const request_t *access, const char *what) {
    const uint32_t limit = self->block->shared.size;
    uint32_t highest = 0;
    check_alignment(self, access, what);
    for (unsigned lane = 0; lane < WARP_SIZE; lane++)
        highest =
            (uint32_t)access->address[lane] > highest ? (uint32_t)access->address[lane] : highest;
    EACH_LANE_OF(lane, (uint64_t)highest + access->size > limit ? access->lanes : 0) {
        if (access->address[lane] + access->size > limit)
            fault(self, lane, FAILURE_BOUNDS,
                  "out-of-bounds %s of %u bytes at offset %d, where the block has %u", what,
                  access->size, (int32_t)access->address[lane], limit);
    }
}

INLINE void note_read(const warp_t *self, unsigned lane, shared_cell_t *cell, stamp_t now) {
    if (!follows(self, lane, cell->read)) {
        const stamp_t other = cell->other_read;
        if (warp_of(cell->read) != self->index || warp_of(other) == self->index ||
            follows(self, lane, other))
            cell->other_read = cell->read;
    }
    cell->read = (stamp_t){now.time, now.author + lane};
}

INLINE void read_cell(const warp_t *self, unsigned lane, shared_cell_t *cell, uint32_t offset,
                      stamp_t now) {
    if (cell->write.time == NEVER)
        fault(self, lane, FAILURE_UNINITIALIZED,
              "uninitialized shared read at offset %u: no thread writes it, or a barrier "
              "is missing after the write",
              offset);
    if (!follows(self, lane, cell->write))
        report_race(self, lane, offset, "reads", cell->write, "wrote");
    note_read(self, lane, cell, now);
}

/* `memory` is a copy, here and below, which the compiler can keep in registers. */
VECTORIZED void shared_read(warp_t *self, const request_t *access, payload_t *data) {
    const shared_memory_t memory = self->block->shared;
    const stamp_t now = stamp_of(self, self->current, self->block->now);
    const uint32_t size = access->size;
    check_access(self, access, "shared read");
    EACH_LANE_OF(lane, access->lanes) {
        const uint32_t start = (uint32_t)access->address[lane];
        const uint32_t grain = fit_cells(&memory, start, size);
        if (grain == CHUNK_SIZE) {
            read_cell(self, lane, &memory.cells[start / CHUNK_SIZE], start, now);
        } else {
            for (uint32_t offset = start; offset < start + size; offset += grain)
                read_cell(self, lane, cell_at(&memory, offset), offset, now);
        }
        memcpy(data->words[lane], memory.bytes + start, MAX_ACCESS);
    }
}

/* Threads that store the same value by the same instruction, as with a clamped index, do no harm.
 * `value` is NULL if it is not yet known. */
INLINE void check_write(const warp_t *self, const shared_memory_t *memory, unsigned lane,
                        uint32_t start, uint32_t size, stamp_t now, const void *value) {
    const uint32_t grain = fit_cells(memory, start, size);
    for (uint32_t offset = start; offset < start + size; offset += grain) {
        const shared_cell_t *cell = cell_at(memory, offset);
        if (!follows(self, lane, cell->write) &&
            !(value && cell->write.author / MAX_THREADS == now.author / MAX_THREADS &&
              memcmp(memory->bytes + start, value, size) == 0))
            report_race(self, lane, offset, "writes", cell->write, "wrote");
        if (!follows(self, lane, cell->read))
            report_race(self, lane, offset, "writes", cell->read, "read");
        if (!follows(self, lane, cell->other_read))
            report_race(self, lane, offset, "writes", cell->other_read, "read");
    }
}

INLINE void note_write(const shared_memory_t *memory, unsigned lane, uint32_t start, uint32_t size,
                       stamp_t now) {
    const shared_cell_t written = {.write = {now.time, now.author + lane}};
    if (size == CHUNK_SIZE) {
        memory->grains[start / CHUNK_SIZE] = CHUNK_SIZE;
        memory->cells[start / CHUNK_SIZE] = written;
        return;
    }
    const uint32_t grain = fit_cells(memory, start, size);
    for (uint32_t offset = start; offset < start + size; offset += grain)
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

VECTORIZED void shared_write(warp_t *self, const request_t *access, const payload_t *data) {
    const shared_memory_t memory = self->block->shared;
    const stamp_t now = stamp_of(self, self->current, self->block->now);
    check_access(self, access, "shared write");
    EACH_LANE_OF(lane, access->lanes) {
        const uint32_t start = (uint32_t)access->address[lane];
        check_write(self, &memory, lane, start, access->size, now, data->words[lane]);
        note_write(&memory, lane, start, access->size, now);
        store_bytes(memory.bytes + start, data->words[lane], access->size);
    }
}

VECTORIZED void shared_reserve(warp_t *self, const request_t *access) {
    const shared_memory_t memory = self->block->shared;
    const stamp_t pending = stamp_of(self, self->current, PENDING);
    check_access(self, access, "shared write");
    EACH_LANE_OF(lane, access->lanes) {
        const uint32_t start = (uint32_t)access->address[lane];
        check_write(self, &memory, lane, start, access->size, pending, NULL);
        note_write(&memory, lane, start, access->size, pending);
    }
}

VECTORIZED void shared_deliver(warp_t *self, const pending_copy_t *copy, lane_mask_t lanes) {
    const shared_memory_t memory = self->block->shared;
    const stamp_t now = stamp_of(self, copy->origin, self->block->now);
    const uint32_t size = copy->destination.size;
    EACH_LANE_OF(lane, lanes) {
        const uint32_t start = (uint32_t)copy->destination.address[lane];
        note_write(&memory, lane, start, size, now);
        store_bytes(memory.bytes + start, copy->data.words[lane], size);
    }
}
