/* Runs one block: starts its warps, lets each run until it needs the others, and opens barriers. */
#include <stdlib.h>

#include "ptxsim/execute/global.h"
#include "ptxsim/execute/shared.h"

enum { BARRIER_COUNT = 16 };

static uint32_t thread_count(const launch_t *work) {
    return work->block_size[0] * work->block_size[1] * work->block_size[2];
}

static size_t local_bytes(const kernel_t *code) {
    return (size_t)code->local_size * WARP_SIZE + MAX_ACCESS;
}

block_t *block_create(schedule_t *plan) {
    block_t *self = calloc(1, sizeof *self);
    if (!self)
        return NULL;
    const kernel_t *code = plan->launch->kernel;
    const uint32_t warp_count = (thread_count(plan->launch) + WARP_SIZE - 1) / WARP_SIZE;
    const uint32_t dynamic = plan->launch->dynamic_shared_size;
    self->launch = plan->launch;
    self->kernel = code;
    self->schedule = plan;
    self->warps = calloc(warp_count, sizeof(warp_t));
    bool complete =
        self->warps && shared_create(&self->shared, dynamic ? code->dynamic_shared_start + dynamic
                                                            : code->static_shared_size);
    for (; complete && self->warp_count < warp_count; self->warp_count++) {
        warp_t *member = &self->warps[self->warp_count];
        member->block = self;
        member->index = self->warp_count;
        member->rows = aligned_alloc(_Alignof(row_t), code->row_count * sizeof(row_t));
        member->local = malloc(local_bytes(code));
        member->local_written = malloc(local_bytes(code));
        complete = member->rows && member->local && member->local_written;
    }
    if (complete)
        return self;
    block_destroy(self);
    return NULL;
}

void block_destroy(block_t *self) {
    if (!self)
        return;
    for (unsigned tally = 0; tally < TALLY_COUNT; tally++)
        global_settle(&self->tallies[tally]);
    for (uint32_t index = 0; index < self->warp_count; index++) {
        free(self->warps[index].rows);
        free(self->warps[index].local);
        free(self->warps[index].local_written);
        free(self->warps[index].copies);
    }
    shared_destroy(&self->shared);
    free(self->warps);
    free(self);
}

static uint32_t along_axis(uint64_t index, const uint32_t sizes[3], uint32_t axis) {
    for (uint32_t lower = 0; lower < axis; lower++)
        index /= sizes[lower];
    return (uint32_t)(index % sizes[axis]);
}

static uint32_t preset_value(const warp_t *self, const preset_t *wanted, unsigned lane) {
    const launch_t *work = self->block->launch;
    switch (wanted->kind) {
    case PRESET_THREAD:
        return along_axis(self->index * WARP_SIZE + lane, work->block_size, wanted->value);
    case PRESET_BLOCK_SIZE:
        return work->block_size[wanted->value];
    case PRESET_BLOCK:
        return along_axis(self->block->index, work->grid_size, wanted->value);
    case PRESET_GRID_SIZE:
        return work->grid_size[wanted->value];
    case PRESET_LANE:
        return lane;
    case PRESET_WARP:
        return self->index;
    case PRESET_DYNAMIC_SIZE:
        return work->dynamic_shared_size;
    default:
        return wanted->value;
    }
}

static void start_warp(warp_t *self) {
    const kernel_t *code = self->block->kernel;
    /* Poison, so that nothing depends on which block this thread ran before. */
    memset(self->rows, 0xff, code->row_count * sizeof(row_t));
    memset(self->rows, 0, ZERO_ROWS * sizeof(row_t));
    memset(self->local, 0xff, local_bytes(code));
    memset(self->local_written, 0, local_bytes(code));
    for (uint32_t index = 0; index < code->preset_count; index++) {
        const preset_t *next = &code->presets[index];
        row_t *to = &self->rows[next->row];
        const uint32_t first = preset_value(self, next, 0);
        const bool varies = next->kind == PRESET_THREAD || next->kind == PRESET_LANE;
        for (unsigned lane = 0; lane < WARP_SIZE; lane++)
            to->lane[lane] = varies ? preset_value(self, next, lane) : first;
    }
    const uint32_t threads_left = thread_count(self->block->launch) - self->index * WARP_SIZE;
    self->alive = threads_left >= WARP_SIZE ? ALL_LANES : (1U << threads_left) - 1;
    self->paths[0] = (path_t){.lanes = self->alive};
    self->path_count = 1;
    self->state = WARP_READY;
    self->first_copy = self->copy_count = 0;
    memset(self->committed_groups, 0, sizeof self->committed_groups);
    memset(self->lane_seen, 0, sizeof self->lane_seen);
    for (unsigned other = 0; other < MAX_WARPS; other++)
        self->warp_seen[other] = self->block->now;
}

/* The order differs from block to block and from barrier to barrier, but not from run to run. */
static void run_ready_warps(block_t *self, uint64_t *random) {
    uint32_t order[MAX_WARPS] = {0};
    for (uint32_t count = 0; count < self->warp_count; count++) {
        *random = *random * 6364136223846793005U + 1442695040888963407U;
        const uint64_t place = (*random >> 33) % (count + 1);
        order[count] = order[place];
        order[place] = count;
    }
    for (uint32_t place = 0; place < self->warp_count; place++)
        warp_run(&self->warps[order[place]]);
}

/* A barrier's inputs are its number, and its count of threads, which is 0 for all. */
static uint32_t barrier_input(const warp_t *self, unsigned number) {
    const instruction_t *in = self->current;
    return operand(self, in, in->output_count + number)->lane[first_lane(self->active)];
}

static uint32_t barrier_number(const warp_t *self) {
    return barrier_input(self, 0);
}

static void release(block_t *self, uint32_t warps) {
    uint32_t seen[MAX_WARPS] = {0};
    self->now++;
    EACH_LANE_OF(index, warps) {
        for (unsigned other = 0; other < MAX_WARPS; other++) {
            if (seen[other] < self->warps[index].warp_seen[other])
                seen[other] = self->warps[index].warp_seen[other];
        }
        seen[index] = self->now;
    }
    EACH_LANE_OF(index, warps) {
        warp_t *member = &self->warps[index];
        memcpy(member->warp_seen, seen, sizeof seen);
        if (member->state == WARP_AT_BARRIER)
            member->state = WARP_READY;
    }
    self->counters.barriers++;
}

/* Opens the barrier at which a warp waits, if enough others do. Those that exited count as there.
 */
static bool try_barrier(block_t *self, const warp_t *waiter) {
    const uint32_t threads = barrier_input(waiter, 1);
    uint32_t missing = threads ? threads / WARP_SIZE : self->warp_count;
    uint32_t present = 0;
    if (threads % WARP_SIZE || barrier_number(waiter) >= BARRIER_COUNT)
        fault(waiter, first_lane(waiter->active), FAILURE_UNDEFINED,
              "there is no barrier %u of %u threads", barrier_number(waiter), threads);
    for (uint32_t index = 0; index < self->warp_count && missing; index++) {
        const warp_t *other = &self->warps[index];
        if (other->state == WARP_AT_BARRIER ? barrier_number(other) == barrier_number(waiter)
                                            : other->state == WARP_EXITED && !threads) {
            present |= 1U << index;
            missing--;
        }
    }
    if (!missing)
        release(self, present);
    return !missing;
}

/* False once every warp has exited. */
static bool open_barriers(block_t *self) {
    const warp_t *stuck = NULL;
    bool opened = false;
    for (const warp_t *member = self->warps; member < self->warps + self->warp_count; member++) {
        if (member->state != WARP_AT_BARRIER)
            continue;
        if (try_barrier(self, member))
            opened = true;
        else if (!stuck)
            stuck = member;
    }
    if (stuck && !opened)
        fault(stuck, first_lane(stuck->active), FAILURE_DEADLOCK,
              "deadlock: the other threads never reach barrier %u", barrier_number(stuck));
    return opened;
}

static void run_to_end(block_t *self) {
    uint64_t random = self->index;
    self->now = 1;
    shared_reset(&self->shared);
    for (uint32_t index = 0; index < self->warp_count; index++)
        start_warp(&self->warps[index]);
    do
        run_ready_warps(self, &random);
    while (open_barriers(self));
    self->counters.blocks++;
}

bool block_run(block_t *self, uint64_t turn) {
    self->turn = turn;
    self->index = self->schedule->chosen ? self->schedule->chosen[turn] : turn;
    if (setjmp(self->escape))
        return false;
    run_to_end(self);
    return true;
}
