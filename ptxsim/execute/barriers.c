/* A block's sixteen named barriers. They count warps. */
#include "ptxsim/execute/order.h"

static void open_barrier(block_t *block, named_barrier_t *barrier) {
    EACH_LANE_OF(index, barrier->waiting) {
        merge_clock(&block->warps[index].seen, &barrier->seen);
        block->warps[index].state = WARP_READY;
    }
    *barrier = (named_barrier_t){0};
    block->counters.barriers++;
}

/* For a barrier of the whole block, warps that have exited count as arrived. */
static void open_if_complete(block_t *block, named_barrier_t *barrier) {
    const uint32_t needed =
        barrier->threads ? barrier->threads / WARP_SIZE : block->warp_count - block->exited_warps;
    if (!barrier->arrivals || barrier->arrivals < needed)
        return;
    if (!barrier->threads)
        merge_clock(&barrier->seen, &block->seen_by_exited);
    open_barrier(block, barrier);
}

/* The instruction's inputs are the barrier's number, and its count of threads, or 0 for all. */
static uint32_t barrier_input(const warp_t *warp, unsigned number) {
    return operand(warp, warp->current, number)->lane[first_lane(warp->active)];
}

uint32_t barrier_number(const warp_t *warp) {
    return barrier_input(warp, 0);
}

void barrier_arrive(warp_t *warp, bool waits) {
    const uint32_t number = barrier_number(warp), threads = barrier_input(warp, 1);
    if (threads % WARP_SIZE || number >= BARRIER_COUNT)
        fault(warp, first_lane(warp->active), FAILURE_UNDEFINED,
              "there is no barrier %u of %u threads", number, threads);
    named_barrier_t *barrier = &warp->block->barriers[number];
    if (barrier->arrivals++ && barrier->threads != threads)
        fault(warp, first_lane(warp->active), FAILURE_UNDEFINED,
              "it gives barrier %u a count of %u threads, and another warp gave %u", number,
              threads, barrier->threads);
    barrier->threads = threads;
    barrier->waiting |= (uint32_t)waits << warp->index;
    publish(warp, &barrier->seen);
    open_if_complete(warp->block, barrier);
}

void barrier_leave(warp_t *warp) {
    block_t *block = warp->block;
    merge_clock(&block->seen_by_exited, &warp->seen);
    block->seen_by_exited.times[warp->index] = ++block->now;
    block->exited_warps++;
    for (unsigned number = 0; number < BARRIER_COUNT; number++)
        open_if_complete(block, &block->barriers[number]);
}
