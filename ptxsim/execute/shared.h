/* A block's shared memory, which checks every access for bounds, alignment, races and bytes that
 * were never written. */
#ifndef PTXSIM_EXECUTE_SHARED_H
#define PTXSIM_EXECUTE_SHARED_H

#include "ptxsim/execute/state.h"

enum { CHUNK_SIZE = 16 };

/* shared.c */
bool shared_create(shared_memory_t *shared, uint32_t size);
void shared_destroy(shared_memory_t *shared);
void shared_reset(shared_memory_t *shared);
void shared_read(warp_t *warp, const request_t *access, payload_t *data);
void shared_write(warp_t *warp, const request_t *access, const payload_t *data);
/* From the start of a cp.async until its wait, nothing may touch its destination. */
void shared_reserve(warp_t *warp, const request_t *access);
void shared_deliver(warp_t *warp, const pending_copy_t *copy, lane_mask_t lanes);
/* Bulk copies and wgmma access aligned chunks, through the async proxy. A read lasts until the wait
 * for its wgmma. */
void shared_write_async(warp_t *warp, unsigned lane, uint32_t offset, const uint8_t *bytes,
                        access_stamp_t stamp);
const uint8_t *shared_begin_async_read(warp_t *warp, uint32_t start);
void shared_end_async_read(warp_t *warp, uint32_t start, access_stamp_t issued);

/* banks.c: counts the passes that an access takes through the banks. */
void count_wavefronts(const warp_t *warp, const request_t *access, bool is_matrix);

#endif
