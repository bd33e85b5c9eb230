/* What a warp's wgmma hold from their issue until the wait that retires them. Results are computed
 * at once, so only these checks show a wait or a fence that is missing. */
#ifndef PTXSIM_EXECUTE_IN_FLIGHT_H
#define PTXSIM_EXECUTE_IN_FLIGHT_H

#include "ptxsim/execute/state.h"

/* For a kernel that has wgmma. False if the host has no memory. */
bool in_flight_create(warp_t *warp);
void in_flight_destroy(warp_t *warp);
void in_flight_reset(warp_t *warp);

/* For every other instruction, before it runs: faults if it uses a register that is held. */
void in_flight_check(warp_t *warp, const instruction_t *insn);

/* For the current wgmma. Faults if the register has been used since the last wgmma.fence. */
void hold_register(warp_t *warp, uint32_t reg, bool is_accumulator);
/* Returns the 16 bytes at this offset. */
const uint8_t *hold_shared_chunk(warp_t *warp, uint32_t offset);

void in_flight_fence(warp_t *warp);
void in_flight_commit(warp_t *warp);
/* Retires all but the newest `pending` of the committed groups. */
void in_flight_wait(warp_t *warp, uint32_t pending);

#endif
