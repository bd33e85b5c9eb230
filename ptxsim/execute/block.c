/* Runs one block: starts its warps, and lets each run until it needs the others. */
#include <stdlib.h>

#include "ptxsim/execute/global.h"
#include "ptxsim/execute/in_flight.h"
#include "ptxsim/execute/shared.h"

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
        complete = warp->regs && warp->local && warp->local_written &&
                   (!kernel->has_wgmma || in_flight_create(warp));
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
        in_flight_destroy(&block->warps[index]);
    }
    free(block->acquired.items);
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
    for (unsigned agent = 0; agent < MAX_AGENTS; agent++)
        warp->seen.times[agent] = warp->block->now;
    warp->may_overlap_earlier_grid = warp->block->launch->overlaps_earlier_grid ? ALL_LANES : 0;
    if (warp->in_flight)
        in_flight_reset(warp);
}

/* The order differs from block to block and from barrier to barrier, but not from run to run. False
 * if no warp was ready. */
static bool run_ready_warps(block_t *block, uint64_t *random) {
    uint32_t order[MAX_WARPS] = {0}, count = 0;
    for (uint32_t index = 0; index < block->warp_count; index++) {
        if (block->warps[index].state != WARP_READY)
            continue;
        *random = *random * 6364136223846793005U + 1442695040888963407U;
        const uint64_t place = (*random >> 33) % (count + 1);
        order[count++] = order[place];
        order[place] = index;
    }
    for (uint32_t place = 0; place < count; place++)
        warp_run(&block->warps[order[place]]);
    return count > 0;
}

static void require_all_exited(const block_t *block) {
    for (const warp_t *warp = block->warps; warp < block->warps + block->warp_count; warp++) {
        if (warp->state == WARP_AT_BARRIER)
            fault(warp, first_lane(warp->active), FAILURE_DEADLOCK,
                  "deadlock: the other threads never reach barrier %u", barrier_number(warp));
        if (warp->state == WARP_AT_MBARRIER)
            fault(warp, first_lane(warp->active), FAILURE_DEADLOCK,
                  "deadlock: the phase of the mbarrier that it waits for never completes");
    }
}

static void run_to_end(block_t *block) {
    uint64_t random = block->index;
    block->now = 1;
    block->exited_warps = block->mbarrier_count = block->copy_agent_count = 0;
    block->acquired.count = 0;
    block->seen_by_exited = block->proxy_fenced = (vector_clock_t){0};
    memset(block->barriers, 0, sizeof block->barriers);
    shared_reset(&block->shared);
    for (uint32_t index = 0; index < block->warp_count; index++)
        start_warp(&block->warps[index]);
    while (run_ready_warps(block, &random))
        continue;
    require_all_exited(block);
    block->counters.blocks++;
}

bool block_run(block_t *block, uint64_t run_index) {
    block->run_index = run_index;
    block->index = block_at(block->schedule, run_index);
    if (setjmp(block->error_jump))
        return false;
    run_to_end(block);
    return true;
}
