/* What loads, stores, cp.async and ldmatrix have in common. */
#ifndef PTXSIM_INSTRUCTIONS_MEMORY_H
#define PTXSIM_INSTRUCTIONS_MEMORY_H

#include "ptxsim/execute/global.h"
#include "ptxsim/execute/shared.h"
#include "ptxsim/instructions/lanewise.h"

/* Only global and generic addresses have more than 32 bits. */
INLINE void start_request(request_t *access, const warp_t *warp, const warp_reg_t *base,
                          int32_t displacement, state_space_t space) {
    access->lanes = warp->active;
    access->size = warp->current->memory.size;
    if (space == SPACE_GLOBAL || space == SPACE_GENERIC) {
        EACH_LANE(lane)
        access->address[lane] = get_u64(base, lane) + (uint64_t)(int64_t)displacement;
    } else {
        EACH_LANE(lane) access->address[lane] = get_u32(base, lane) + (uint32_t)displacement;
    }
}

void do_nothing(warp_t *warp, const instruction_t *insn);

/* Hints change no result. A cache policy is parsed after the other operands. */
void take_prefetch_hint(parser_t *parser);
void parse_cache_policy(parser_t *parser);

#endif
