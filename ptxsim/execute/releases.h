/* The happens-before order between the blocks of a launch. An atomic that releases leaves a record
 * of what its thread has seen, and one that acquires takes all the records of its address. */
#ifndef PTXSIM_EXECUTE_RELEASES_H
#define PTXSIM_EXECUTE_RELEASES_H

#include "ptxsim/execute/state.h"

/* The caller holds the lock of the address's allocation. False if the host has no memory. */
bool record_release(const warp_t *warp, unsigned lane, allocation_t *allocation, uint64_t address);
bool acquire_releases(const warp_t *warp, unsigned lane, const allocation_t *allocation,
                      uint64_t address);

/* Whether a write by the block with this run index happened before what the lane does now. */
bool was_acquired(const warp_t *warp, unsigned lane, uint32_t run_index, access_stamp_t write);

#endif
