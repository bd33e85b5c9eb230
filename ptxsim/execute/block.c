/* Runs one block: starts its warps, lets each run until it needs the others, and opens barriers. */
#include <stdlib.h>

#include "ptxsim/execute/global.h"
#include "ptxsim/execute/shared.h"

enum { BARRIER_COUNT = 16 };

static uint32_t thread_count(const launch_t *launch) {
    return launch->block_size[0] * launch->block_size[1] * launch->block_size[2];
}

static size_t local_bytes(const kernel_t *kernel) {
    return (size_t)kernel->local_size * WARP_SIZE + MAX_ACCESS;
}

block_t *block_create(schedule_t *schedule) {
    block_t *block = calloc(1, sizeof *block);
    if (!block)
        return NULL;
    const kernel_t *kernel = schedule->launch->kernel;
    const uint32_t warp_count = (thread_count(schedule->launch) + WARP_SIZE - 1) / WARP_SIZE;
    const uint32_t dynamic = schedule->launch->dynamic_shared_size;
    block->launch = schedule->launch;
    block->kernel = kernel;
    block->schedule = schedule;
    block->warps = calloc(warp_count, sizeof(warp_t));
    bool complete = block->warps &&
                    shared_create(&block->shared, dynamic ? kernel->dynamic_shared_start + dynamic
                                                          : kernel->static_shared_size);
    for (; complete && block->warp_count < warp_count; block->warp_count++) {
        warp_t *warp = &block->warps[block->warp_count];
        warp->block = block;
        warp->index = block->warp_count;
        warp->regs = aligned_alloc(_Alignof(warp_reg_t), kernel->reg_count * sizeof(warp_reg_t));
        warp->local = malloc(local_bytes(kernel));
        warp->local_written = malloc(local_bytes(kernel));
        complete = warp->regs && warp->local && warp->local_written;
    }
    if (complete)
        return block;
    block_destroy(block);
    return NULL;
}

void block_destroy(block_t *block) {
    if (!block)
        return;
    for (unsigned tally = 0; tally < TALLY_COUNT; tally++)
        global_flush_tally(&block->tallies[tally]);
    for (uint32_t index = 0; index < block->warp_count; index++) {
        free(block->warps[index].regs);
        free(block->warps[index].local);
        free(block->warps[index].local_written);
        free(block->warps[index].copies);
    }
    shared_destroy(&block->shared);
    free(block->warps);
    free(block);
}

static uint32_t along_axis(uint64_t index, const uint32_t sizes[3], uint32_t axis) {
    for (uint32_t lower = 0; lower < axis; lower++)
        index /= sizes[lower];
    return (uint32_t)(index % sizes[axis]);
}

static uint32_t preset_value(const warp_t *warp, const preset_t *preset, unsigned lane) {
    const launch_t *launch = warp->block->launch;
    switch (preset->kind) {
    case PRESET_THREAD:
        return along_axis(warp->index * WARP_SIZE + lane, launch->block_size, preset->value);
    case PRESET_BLOCK_SIZE:
        return launch->block_size[preset->value];
    case PRESET_BLOCK:
        return along_axis(warp->block->index, launch->grid_size, preset->value);
    case PRESET_GRID_SIZE:
        return launch->grid_size[preset->value];
    case PRESET_LANE:
        return lane;
    case PRESET_WARP:
        return warp->index;
    case PRESET_DYNAMIC_SIZE:
        return launch->dynamic_shared_size;
    default:
        return preset->value;
    }
}

static void start_warp(warp_t *warp) {
    const kernel_t *kernel = warp->block->kernel;
    /* Poison, so that nothing depends on which block this thread ran before. */
    memset(warp->regs, 0xff, kernel->reg_count * sizeof(warp_reg_t));
    memset(warp->regs, 0, ZERO_REGS * sizeof(warp_reg_t));
    memset(warp->local, 0xff, local_bytes(kernel));
    memset(warp->local_written, 0, local_bytes(kernel));
    for (uint32_t index = 0; index < kernel->preset_count; index++) {
        const preset_t *next = &kernel->presets[index];
        warp_reg_t *to = &warp->regs[next->reg];
        const uint32_t first = preset_value(warp, next, 0);
        const bool varies = next->kind == PRESET_THREAD || next->kind == PRESET_LANE;
        for (unsigned lane = 0; lane < WARP_SIZE; lane++)
            to->lane[lane] = varies ? preset_value(warp, next, lane) : first;
    }
    const uint32_t threads_left = thread_count(warp->block->launch) - warp->index * WARP_SIZE;
    warp->alive = threads_left >= WARP_SIZE ? ALL_LANES : (1U << threads_left) - 1;
    warp->paths[0] = (path_t){.lanes = warp->alive};
    warp->path_count = 1;
    warp->state = WARP_READY;
    warp->first_copy = warp->copy_count = 0;
    memset(warp->committed_groups, 0, sizeof warp->committed_groups);
    memset(warp->lane_seen, 0, sizeof warp->lane_seen);
    for (unsigned other_index = 0; other_index < MAX_WARPS; other_index++)
        warp->warp_seen[other_index] = warp->block->now;
}

/* The order differs from block to block and from barrier to barrier, but not from run to run. */
static void run_ready_warps(block_t *block, uint64_t *random) {
    uint32_t order[MAX_WARPS] = {0};
    for (uint32_t count = 0; count < block->warp_count; count++) {
        *random = *random * 6364136223846793005U + 1442695040888963407U;
        const uint64_t place = (*random >> 33) % (count + 1);
        order[count] = order[place];
        order[place] = count;
    }
    for (uint32_t place = 0; place < block->warp_count; place++)
        warp_run(&block->warps[order[place]]);
}

/* A barrier's inputs are its number, and its count of threads, which is 0 for all. */
static uint32_t barrier_input(const warp_t *warp, unsigned number) {
    const instruction_t *insn = warp->current;
    return operand(warp, insn, insn->output_count + number)->lane[first_lane(warp->active)];
}

static uint32_t barrier_number(const warp_t *warp) {
    return barrier_input(warp, 0);
}

static void release(block_t *block, uint32_t warps) {
    uint32_t seen[MAX_WARPS] = {0};
    block->now++;
    EACH_LANE_OF(index, warps) {
        for (unsigned other_index = 0; other_index < MAX_WARPS; other_index++) {
            if (seen[other_index] < block->warps[index].warp_seen[other_index])
                seen[other_index] = block->warps[index].warp_seen[other_index];
        }
        seen[index] = block->now;
    }
    EACH_LANE_OF(index, warps) {
        warp_t *warp = &block->warps[index];
        memcpy(warp->warp_seen, seen, sizeof seen);
        if (warp->state == WARP_AT_BARRIER)
            warp->state = WARP_READY;
    }
    block->counters.barriers++;
}

/* Opens the barrier at which a warp waits, if enough warps have arrived. Those that exited count as
 * arrived. */
static bool try_barrier(block_t *block, const warp_t *waiter) {
    const uint32_t threads = barrier_input(waiter, 1);
    uint32_t missing = threads ? threads / WARP_SIZE : block->warp_count;
    uint32_t present = 0;
    if (threads % WARP_SIZE || barrier_number(waiter) >= BARRIER_COUNT)
        fault(waiter, first_lane(waiter->active), FAILURE_UNDEFINED,
              "there is no barrier %u of %u threads", barrier_number(waiter), threads);
    for (uint32_t index = 0; index < block->warp_count && missing; index++) {
        const warp_t *other_warp = &block->warps[index];
        if (other_warp->state == WARP_AT_BARRIER
                ? barrier_number(other_warp) == barrier_number(waiter)
                : other_warp->state == WARP_EXITED && !threads) {
            present |= 1U << index;
            missing--;
        }
    }
    if (!missing)
        release(block, present);
    return !missing;
}

/* False once every warp has exited. */
static bool open_barriers(block_t *block) {
    const warp_t *stuck = NULL;
    bool opened = false;
    for (const warp_t *warp = block->warps; warp < block->warps + block->warp_count; warp++) {
        if (warp->state != WARP_AT_BARRIER)
            continue;
        if (try_barrier(block, warp))
            opened = true;
        else if (!stuck)
            stuck = warp;
    }
    if (stuck && !opened)
        fault(stuck, first_lane(stuck->active), FAILURE_DEADLOCK,
              "deadlock: the other threads never reach barrier %u", barrier_number(stuck));
    return opened;
}

static void run_to_end(block_t *block) {
    uint64_t random = block->index;
    block->now = 1;
    shared_reset(&block->shared);
    for (uint32_t index = 0; index < block->warp_count; index++)
        start_warp(&block->warps[index]);
    do
        run_ready_warps(block, &random);
    while (open_barriers(block));
    block->counters.blocks++;
}

bool block_run(block_t *block, uint64_t run_index) {
    block->run_index = run_index;
    block->index = block->schedule->chosen ? block->schedule->chosen[run_index] : run_index;
    if (setjmp(block->error_jump))
        return false;
    run_to_end(block);
    return true;
}
