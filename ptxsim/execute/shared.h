/* A block's shared memory, which checks every access for bounds, alignment, races and bytes that
 * were never written. */
#ifndef PTXSIM_EXECUTE_SHARED_H
#define PTXSIM_EXECUTE_SHARED_H

#include "ptxsim/execute/state.h"

/* shared.c */
bool shared_create(shared_memory_t *shared, uint32_t size);
void shared_destroy(shared_memory_t *shared);
void shared_reset(shared_memory_t *shared);
void shared_read(warp_t *warp, const request_t *access, payload_t *data);
void shared_write(warp_t *warp, const request_t *access, const payload_t *data);
/* From the start of a cp.async until its wait, nothing may touch its destination. */
void shared_reserve(warp_t *warp, const request_t *access);
void shared_deliver(warp_t *warp, const pending_copy_t *copy, lane_mask_t lanes);

/* banks.c: counts the passes that an access takes through the banks. */
void count_wavefronts(const warp_t *warp, const request_t *access, bool is_matrix);

#endif
