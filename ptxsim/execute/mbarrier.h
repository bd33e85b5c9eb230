/* The mbarriers of a block. Each is used through one lane at a time, at an offset in shared
 * memory. */
#ifndef PTXSIM_EXECUTE_MBARRIER_H
#define PTXSIM_EXECUTE_MBARRIER_H

#include "ptxsim/execute/state.h"

void mbarrier_init(warp_t *warp, unsigned lane, uint32_t offset, uint32_t count);
/* Faults unless one was initialized there, before a barrier that this lane has passed. */
mbarrier_t *mbarrier_at(warp_t *warp, unsigned lane, uint32_t offset);

/* Expects `bytes` more from bulk copies in this phase, and then arrives. */
void mbarrier_arrive(warp_t *warp, unsigned lane, mbarrier_t *barrier, uint32_t bytes);
/* Whether the phase with this parity is complete. If so, the warp has now seen all that led to
 * it. */
bool mbarrier_try_wait(warp_t *warp, const mbarrier_t *barrier, uint32_t parity);

/* The stamp for the writes of a bulk copy. Only those who wait for the barrier's current phase will
 * come after it. */
access_stamp_t mbarrier_copy_stamp(warp_t *warp, unsigned lane, mbarrier_t *barrier);
void mbarrier_complete_bytes(block_t *block, mbarrier_t *barrier, uint32_t bytes);

#endif
