/* A block's shared memory, which checks every access for bounds, alignment, races and bytes that
 * were never written. */
#ifndef PTXSIM_MACHINE_SHARED_H
#define PTXSIM_MACHINE_SHARED_H

#include "ptxsim/machine/machine.h"

/* shared.c */
bool shared_create(shared_memory *self, uint32_t size);
void shared_destroy(shared_memory *self);
void shared_reset(shared_memory *self);
void shared_read(warp *self, const request *access, payload *data);
void shared_write(warp *self, const request *access, const payload *data);
/* From the start of a cp.async until its wait, nothing may touch its destination. */
void shared_reserve(warp *self, const request *access);
void shared_deliver(warp *self, const pending_copy *copy, lane_mask lanes);

/* banks.c: counts the passes that an access takes through the banks. */
void count_wavefronts(const warp *self, const request *access, bool is_matrix);

#endif
