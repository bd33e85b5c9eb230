/* An mbarrier's phase completes when its arrivals have all come, and so have all the bytes that
 * they announced. Its state is kept here, and its eight bytes in shared memory only hold a mark. */
#include "ptxsim/execute/mbarrier.h"

#include "ptxsim/execute/order.h"
#include "ptxsim/execute/shared.h"

enum { MBARRIER_BYTES = 8, MAX_COUNT = (1 << 20) - 1, MARK = 0x7261626d };

static request_t request_for(unsigned lane, uint32_t offset) {
    request_t access = {.lanes = 1U << lane, .size = MBARRIER_BYTES};
    access.address[lane] = offset;
    return access;
}

static mbarrier_t *find(block_t *block, uint32_t offset) {
    for (uint32_t index = 0; index < block->mbarrier_count; index++)
        if (block->mbarriers[index].offset == offset)
            return &block->mbarriers[index];
    return NULL;
}

void mbarrier_init(warp_t *warp, unsigned lane, uint32_t offset, uint32_t count) {
    block_t *block = warp->block;
    if (count - 1 >= MAX_COUNT)
        fault(warp, lane, FAILURE_UNDEFINED, "an mbarrier cannot expect %u arrivals", count);
    const request_t access = request_for(lane, offset);
    payload_t mark = {0};
    mark.words[lane][0] = mark.words[lane][1] = MARK;
    shared_write(warp, &access, &mark);
    mbarrier_t *barrier = find(block, offset);
    if (!barrier && block->mbarrier_count == MAX_MBARRIERS)
        fault(warp, lane, FAILURE_NO_MEMORY, "only %d mbarriers are simulated", MAX_MBARRIERS);
    if (!barrier)
        barrier = &block->mbarriers[block->mbarrier_count++];
    *barrier = (mbarrier_t){.offset = offset, .count = count, .pending_arrivals = count};
}

mbarrier_t *mbarrier_at(warp_t *warp, unsigned lane, uint32_t offset) {
    const request_t access = request_for(lane, offset);
    payload_t mark;
    shared_read(warp, &access, &mark);
    mbarrier_t *barrier = find(warp->block, offset);
    if (!barrier || mark.words[lane][0] != MARK || mark.words[lane][1] != MARK)
        fault(warp, lane, FAILURE_UNDEFINED, "there is no mbarrier at offset %u", offset);
    return barrier;
}

static void complete_phase_if_due(block_t *block, mbarrier_t *barrier) {
    if (barrier->pending_arrivals || barrier->pending_bytes)
        return;
    barrier->pending_arrivals = barrier->count;
    barrier->parity ^= 1;
    barrier->completed = barrier->arriving;
    for (warp_t *warp = block->warps; warp < block->warps + block->warp_count; warp++)
        warp_wake(warp);
}

void mbarrier_arrive(warp_t *warp, unsigned lane, mbarrier_t *barrier, uint32_t bytes) {
    if (!barrier->pending_arrivals)
        fault(warp, lane, FAILURE_UNDEFINED,
              "the mbarrier at offset %u has had all %u arrivals of this phase", barrier->offset,
              barrier->count);
    publish(warp, &barrier->arriving);
    barrier->pending_bytes += bytes;
    barrier->pending_arrivals--;
    complete_phase_if_due(warp->block, barrier);
}

bool mbarrier_try_wait(warp_t *warp, const mbarrier_t *barrier, uint32_t parity) {
    if (barrier->parity == parity)
        return false;
    merge_clock(&warp->seen, &barrier->completed);
    return true;
}

access_stamp_t mbarrier_copy_stamp(warp_t *warp, unsigned lane, mbarrier_t *barrier) {
    block_t *block = warp->block;
    if (!barrier->copy_agent && MAX_WARPS + block->copy_agent_count == MAX_AGENTS)
        fault(warp, lane, FAILURE_NO_MEMORY, "only %d mbarriers may take bulk copies here",
              MAX_AGENTS - MAX_WARPS);
    if (!barrier->copy_agent)
        barrier->copy_agent = MAX_WARPS + block->copy_agent_count++;
    access_stamp_t stamp = stamp_of(warp, warp->current, block->now++);
    stamp.accessor += (barrier->copy_agent - warp->index) * WARP_SIZE;
    barrier->arriving.times[barrier->copy_agent] = block->now;
    return stamp;
}

void mbarrier_complete_bytes(block_t *block, mbarrier_t *barrier, uint32_t bytes) {
    barrier->pending_bytes -= bytes;
    complete_phase_if_due(block, barrier);
}
