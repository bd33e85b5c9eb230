/* The happens-before order within a block, kept as vector clocks. An agent is a warp, or the copy
 * engine as it works for one mbarrier. */
#ifndef PTXSIM_EXECUTE_ORDER_H
#define PTXSIM_EXECUTE_ORDER_H

#include "ptxsim/execute/state.h"

enum { NEVER = 0, MAX_ACCESSORS = MAX_AGENTS * WARP_SIZE };
#define PENDING UINT32_MAX

/* The stamp of lane 0. Add a lane's number to `accessor` for that lane's. */
INLINE access_stamp_t stamp_of(const warp_t *warp, const instruction_t *insn, uint32_t time) {
    const uint32_t position = (uint32_t)(insn - warp->block->kernel->code);
    return (access_stamp_t){time, position * MAX_ACCESSORS + warp->index * WARP_SIZE};
}

INLINE access_stamp_t lane_stamp(const warp_t *warp, unsigned lane) {
    const access_stamp_t first = stamp_of(warp, warp->current, warp->block->now);
    return (access_stamp_t){first.time, first.accessor + lane};
}

INLINE uint32_t thread_of(access_stamp_t event) {
    return event.accessor % MAX_ACCESSORS;
}

INLINE uint32_t agent_of(access_stamp_t event) {
    return thread_of(event) / WARP_SIZE;
}

INLINE const instruction_t *origin_of(const block_t *block, access_stamp_t event) {
    return &block->kernel->code[event.accessor / MAX_ACCESSORS];
}

INLINE bool happens_after(const warp_t *warp, unsigned lane, access_stamp_t event) {
    if (event.time < warp->seen.times[agent_of(event)])
        return true;
    if (event.time == PENDING || agent_of(event) != warp->index)
        return false;
    const unsigned accessor = event.accessor % WARP_SIZE;
    return accessor == lane || event.time < warp->lane_seen[lane][accessor];
}

INLINE void merge_clock(vector_clock_t *into, const vector_clock_t *from) {
    for (unsigned agent = 0; agent < MAX_AGENTS; agent++)
        into->times[agent] =
            from->times[agent] > into->times[agent] ? from->times[agent] : into->times[agent];
}

/* Adds to a clock all that the active lanes have seen. That includes what the warp has done since
 * it last synchronized only if every lane is active. */
INLINE void publish(const warp_t *warp, vector_clock_t *into) {
    merge_clock(into, &warp->seen);
    if (warp->active == warp->alive)
        into->times[warp->index] = ++warp->block->now;
}

#endif
