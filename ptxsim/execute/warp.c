/* Runs one warp. Lanes that branch apart become paths. The path at the lowest rank runs first, so
 * that paths meet, and merge, where their branches join. One that reaches a collective instruction
 * without all of its members waits there for them. */
#include "ptxsim/execute/in_flight.h"

static const instruction_t *instruction_of(const warp_t *warp, const path_t *path) {
    return &warp->block->kernel->code[path->position];
}

static void park(warp_t *warp, const instruction_t *at, lane_mask_t lanes, bool waiting) {
    const uint32_t position = (uint32_t)(at - warp->block->kernel->code);
    if (!lanes)
        return;
    for (path_t *path = warp->paths; path < warp->paths + warp->path_count; path++) {
        if (path->position == position) {
            *path = (path_t){position, path->lanes | lanes, false};
            return;
        }
    }
    warp->paths[warp->path_count++] = (path_t){position, lanes, waiting};
}

static path_t *earliest_path(warp_t *warp) {
    path_t *best = NULL;
    for (path_t *next = warp->paths; next < warp->paths + warp->path_count; next++) {
        if (!next->waiting &&
            (!best || instruction_of(warp, next)->rank < instruction_of(warp, best)->rank))
            best = next;
    }
    return best;
}

void warp_wake(warp_t *warp) {
    for (path_t *path = warp->paths; path < warp->paths + warp->path_count; path++)
        path->waiting &= instruction_of(warp, path)->flow != FLOW_MBARRIER_WAIT;
    if (warp->state == WARP_AT_MBARRIER)
        warp->state = WARP_READY;
}

static void exit_lanes(warp_t *warp, lane_mask_t lanes) {
    warp->alive &= ~lanes;
    for (uint32_t index = 0; index < warp->path_count; index++)
        warp->paths[index].waiting = false;
}

INLINE lane_mask_t guarded(const warp_t *warp, const instruction_t *insn, lane_mask_t lanes) {
    if (!insn->guard)
        return lanes;
    const lane_mask_t holds = lanes_where(&warp->regs[insn->guard]);
    return lanes & (insn->guard_negated ? ~holds : holds);
}

/* The live lanes in the active lanes' member masks. */
INLINE lane_mask_t members_of(const warp_t *warp, const instruction_t *insn, lane_mask_t active) {
    if (!insn->members)
        return warp->alive;
    const warp_reg_t *members = &warp->regs[insn->members];
    lane_mask_t named = 0, naming_themselves = 0;
    for (unsigned lane = 0; lane < WARP_SIZE; lane++) {
        named |= members->lane[lane] & (0 - (active >> lane & 1));
        naming_themselves |= members->lane[lane] & 1U << lane;
    }
    if (active & ~naming_themselves)
        fault(warp, first_lane(active & ~naming_themselves), FAILURE_UNDEFINED,
              "the thread is not in its own member mask");
    return named & warp->alive;
}

/* Orders the memory accesses of some lanes. */
static void synchronize(warp_t *warp, lane_mask_t lanes) {
    const uint32_t now = ++warp->block->now;
    if (lanes == warp->alive) {
        warp->seen.times[warp->index] = now;
        return;
    }
    uint32_t seen[WARP_SIZE] = {0};
    EACH_LANE_OF(lane, lanes) {
        for (unsigned other_lane = 0; other_lane < WARP_SIZE; other_lane++) {
            if (seen[other_lane] < warp->lane_seen[lane][other_lane])
                seen[other_lane] = warp->lane_seen[lane][other_lane];
        }
        seen[lane] = now;
    }
    EACH_LANE_OF(lane, lanes) {
        memcpy(warp->lane_seen[lane], seen, sizeof seen);
    }
}

/* Lanes may give different masks, as when each half of a warp synchronizes by itself. */
static void synchronize_members(warp_t *warp, const instruction_t *insn, lane_mask_t active) {
    while (active) {
        const lane_mask_t group = warp->regs[insn->members].lane[first_lane(active)] & warp->alive;
        synchronize(warp, group);
        active &= ~group;
    }
}

/* True if some path waits at an mbarrier, which another warp may yet complete. */
static bool suspend_at_mbarrier(warp_t *warp) {
    for (const path_t *path = warp->paths; path < warp->paths + warp->path_count; path++) {
        if (instruction_of(warp, path)->flow != FLOW_MBARRIER_WAIT)
            continue;
        warp->current = instruction_of(warp, path);
        warp->active = path->lanes;
        warp->state = WARP_AT_MBARRIER;
        return true;
    }
    return false;
}

/* Every path waits. That is legal only at an mbarrier, or if some wait for one another at different
 * bar.warp.sync. */
static void resolve_waits(warp_t *warp) {
    lane_mask_t syncing = 0;
    for (const path_t *next = warp->paths; next < warp->paths + warp->path_count; next++) {
        if (instruction_of(warp, next)->flow == FLOW_WARP_SYNC)
            syncing |= next->lanes;
    }
    for (const path_t *next = warp->paths; next < warp->paths + warp->path_count; next++) {
        const instruction_t *insn = warp->current = instruction_of(warp, next);
        const lane_mask_t group = members_of(warp, insn, guarded(warp, insn, next->lanes));
        if (insn->flow != FLOW_WARP_SYNC || group & ~syncing)
            continue;
        path_t before[WARP_SIZE];
        const uint32_t count = warp->path_count;
        memcpy(before, warp->paths, sizeof before);
        warp->path_count = 0;
        for (const path_t *old = before; old < before + count; old++) {
            park(warp, instruction_of(warp, old) + 1, old->lanes & group, false);
            park(warp, instruction_of(warp, old), old->lanes & ~group, false);
        }
        warp->block->counters.instructions[insn->category]++;
        synchronize(warp, group);
        return;
    }
    if (suspend_at_mbarrier(warp))
        return;
    const path_t *first = &warp->paths[0], *last = &warp->paths[warp->path_count - 1];
    warp->current = instruction_of(warp, first);
    fault(warp, first_lane(first->lanes), FAILURE_DEADLOCK,
          "deadlock: it waits for the rest of its warp, but lane %u waits at PTX line %u",
          first_lane(last->lanes), instruction_of(warp, last)->line);
}

INLINE void run_some_lanes(warp_t *warp, const instruction_t *insn, lane_mask_t active) {
    warp_reg_t before[MAX_OUTPUTS][2];
    const unsigned output_count = insn->output_count;
    for (unsigned output = 0; output < output_count; output++) {
        before[output][0] = operand(warp, insn, output)[0];
        before[output][1] = operand(warp, insn, output)[is_wide(insn, output)];
    }
    insn->run(warp, insn);
    for (unsigned output = 0; output < output_count; output++) {
        for (unsigned half = 0; half <= is_wide(insn, output); half++)
            merge_reg(operand(warp, insn, output) + half, &before[output][half], ~active);
    }
}

/* False if the path must wait for lanes that are elsewhere. */
INLINE bool gather_members(warp_t *warp, const instruction_t *insn, lane_mask_t lanes) {
    const lane_mask_t absent = members_of(warp, insn, warp->active) & ~warp->active;
    if (absent & lanes)
        fault(warp, first_lane(absent & lanes), FAILURE_DEADLOCK,
              "deadlock: it skips an instruction at which the rest of its warp waits for it");
    if (absent)
        park(warp, insn, lanes, true);
    return !absent;
}

/* False if the path must wait for the mbarrier's phase. */
INLINE bool pass_mbarrier(warp_t *warp, const instruction_t *insn, lane_mask_t lanes) {
    insn->run(warp, insn);
    const bool must_wait = warp->active & ~lanes_where(operand(warp, insn, 0));
    if (must_wait)
        park(warp, insn, lanes, true);
    return !must_wait;
}

/* A block after the first faulty one is not needed, and might never end. */
INLINE void stop_if_abandoned(block_t *block) {
    if (atomic_load_explicit(&block->schedule->first_faulty_index, memory_order_relaxed) <
        block->run_index)
        longjmp(block->error_jump, 1);
}

/* Runs an instruction that may not lead to the next one. Returns NULL if the path has ended, or
 * has been parked. */
INLINE const instruction_t *run_control_flow(warp_t *warp, const instruction_t *insn,
                                             lane_mask_t lanes) {
    const lane_mask_t active = warp->active;
    if (insn->flow == FLOW_BRANCH) {
        const instruction_t *target = &warp->block->kernel->code[insn->target];
        stop_if_abandoned(warp->block);
        if (active == lanes)
            return target;
        park(warp, target, active, false);
        park(warp, insn + 1, lanes & ~active, false);
        return NULL;
    }
    if (insn->flow == FLOW_EXIT) {
        exit_lanes(warp, active);
        park(warp, insn + 1, lanes & ~active, false);
        return NULL;
    }
    if (insn->flow == FLOW_MBARRIER_WAIT ? !pass_mbarrier(warp, insn, lanes)
                                         : !gather_members(warp, insn, lanes)) {
        warp->block->counters.instructions[insn->category]--; /* it will be issued again */
        return NULL;
    }
    if (insn->flow == FLOW_BARRIER) {
        warp->state = WARP_AT_BARRIER;
        park(warp, insn + 1, lanes, false);
        return NULL;
    }
    if (insn->flow == FLOW_WARP_SYNC)
        synchronize_members(warp, insn, active);
    else if (insn->flow == FLOW_COLLECTIVE)
        insn->run(warp, insn);
    return insn + 1;
}

/* Runs a path until it splits, waits, ends, or reaches the rank of another path. */
static VECTORIZED void run_path(warp_t *warp, const instruction_t *insn, lane_mask_t lanes,
                                uint32_t rank_limit) {
    uint64_t *issued = warp->block->counters.instructions;
    while (insn && insn->rank < rank_limit) {
        const lane_mask_t active = guarded(warp, insn, lanes);
        issued[insn->category]++;
        if (warp->in_flight && active && !insn->is_wgmma)
            in_flight_check(warp, insn);
        if (insn->flow == FLOW_LANEWISE && active == warp->alive) {
            insn->run(warp, insn);
        } else if (active) {
            warp->current = insn;
            warp->active = active;
            if (insn->flow == FLOW_LANEWISE) {
                run_some_lanes(warp, insn, active);
            } else if (insn->flow == FLOW_MASKED) {
                insn->run(warp, insn);
            } else {
                insn = run_control_flow(warp, insn, lanes);
                continue;
            }
        }
        insn++;
    }
    if (insn)
        park(warp, insn, lanes, false);
}

void warp_run(warp_t *warp) {
    while (warp->state == WARP_READY) {
        path_t *earliest = earliest_path(warp);
        if (earliest) {
            const path_t taken = *earliest;
            *earliest = warp->paths[--warp->path_count];
            const path_t *next_path = earliest_path(warp);
            run_path(warp, instruction_of(warp, &taken), taken.lanes,
                     next_path ? instruction_of(warp, next_path)->rank : UINT32_MAX);
        } else if (warp->alive) {
            resolve_waits(warp);
        } else {
            warp->state = WARP_EXITED;
            barrier_leave(warp);
        }
    }
    if (warp->state == WARP_AT_BARRIER)
        barrier_arrive(warp, true);
}
