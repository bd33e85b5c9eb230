/* Records of releases, which an allocation keeps for one launch, and a block for those that it has
 * acquired. The order is not followed through a third block. */
#include "ptxsim/execute/releases.h"

#include <stdlib.h>

#include "ptxsim/execute/global.h"
#include "ptxsim/execute/order.h"

struct release {
    uint64_t address;
    uint32_t run_index;
    access_stamp_t released, acquired;
    vector_clock_t seen;
};

static bool append(release_list_t *list, const release_t *release) {
    if (list->count == list->capacity) {
        const size_t capacity = 2 * list->capacity + 16;
        release_t *longer = realloc(list->items, capacity * sizeof *longer);
        if (!longer)
            return false;
        *list = (release_list_t){longer, list->count, capacity};
    }
    list->items[list->count++] = *release;
    return true;
}

bool record_release(const warp_t *warp, unsigned lane, allocation_t *allocation, uint64_t address) {
    warp->block->now++; /* so that later writes have later times */
    const release_t release = {.address = address,
                               .run_index = (uint32_t)warp->block->run_index,
                               .released = lane_stamp(warp, lane),
                               .seen = warp->seen};
    return append(&allocation->releases, &release);
}

bool acquire_releases(const warp_t *warp, unsigned lane, const allocation_t *allocation,
                      uint64_t address) {
    for (size_t index = 0; index < allocation->releases.count; index++) {
        if (allocation->releases.items[index].address != address)
            continue;
        release_t release = allocation->releases.items[index];
        release.acquired = lane_stamp(warp, lane);
        if (!append(&warp->block->acquired, &release))
            return false;
    }
    return true;
}

static bool covers(const release_t *release, access_stamp_t write) {
    return write.time < release->seen.times[agent_of(write)] ||
           (thread_of(write) == thread_of(release->released) &&
            write.time < release->released.time);
}

bool was_acquired(const warp_t *warp, unsigned lane, uint32_t run_index, access_stamp_t write) {
    const release_list_t *list = &warp->block->acquired;
    for (size_t index = list->count; index-- > 0;) {
        const release_t *release = &list->items[index];
        if (release->run_index == run_index && covers(release, write) &&
            happens_after(warp, lane, release->acquired))
            return true;
    }
    return false;
}
