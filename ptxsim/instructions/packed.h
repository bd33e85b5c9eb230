/* Whole registers of packed elements, to and from f32. Values are in the order of memory: lane
 * after lane, and within a lane from the lowest element. */
#ifndef PTXSIM_INSTRUCTIONS_PACKED_H
#define PTXSIM_INSTRUCTIONS_PACKED_H

#include "ptxsim/execute/state.h"

enum { HALVES_PER_REG = 2 * WARP_SIZE, BYTES_PER_REG = 4 * WARP_SIZE };

/* Of f16, bf16, fp8, or integers of 8 bits. */
void widen_reg(const warp_reg_t *from, type_kind_t kind, float *values);
/* To f16 or bf16, rounding to the nearest. */
void narrow_reg(const float *values, type_kind_t kind, warp_reg_t *to);

#endif
