/* Tracks the registers and the shared memory that each commit group of wgmma holds. Groups are
 * numbered from 1. */
#include "ptxsim/execute/in_flight.h"

#include <stdlib.h>

#include "ptxsim/execute/order.h"
#include "ptxsim/execute/shared.h"

typedef struct {
    uint32_t group;      /* of the last wgmma to hold it, or 0 */
    uint32_t used_after; /* how many fences had come when another instruction last used it */
    bool is_accumulator;
} register_use_t;

typedef struct {
    uint32_t offset, group;
    access_stamp_t issued;
} held_chunk_t;

struct in_flight {
    uint32_t fences, committed, retired;
    held_chunk_t *chunks; /* oldest first */
    size_t chunk_count, chunk_capacity;
    register_use_t registers[];
};

static size_t size_for(const warp_t *warp) {
    return sizeof(in_flight_t) + warp->block->kernel->reg_count * sizeof(register_use_t);
}

bool in_flight_create(warp_t *warp) {
    return (warp->in_flight = calloc(1, size_for(warp)));
}

void in_flight_destroy(warp_t *warp) {
    if (warp->in_flight)
        free(warp->in_flight->chunks);
    free(warp->in_flight);
}

void in_flight_reset(warp_t *warp) {
    free(warp->in_flight->chunks);
    memset(warp->in_flight, 0, size_for(warp));
}

/* Compilers copy accumulators at the edges of loops, and ptxas makes the two registers one. So a
 * copy is no use of a register: it inherits the original's state. */
void in_flight_check(warp_t *warp, const instruction_t *insn) {
    in_flight_t *state = warp->in_flight;
    if (insn->is_copy) {
        register_use_t *copy = &state->registers[insn->operands[0]];
        *copy = state->registers[insn->operands[1]];
        copy->group = copy->is_accumulator ? copy->group : 0;
        return;
    }
    for (unsigned number = insn->operand_count; number--;) { /* inputs first */
        register_use_t *use = &state->registers[insn->operands[number]];
        const bool is_output = number < insn->output_count;
        if (!is_output && !use->is_accumulator)
            continue;
        if (use->group > state->retired) {
            warp->current = insn;
            fault(warp, first_lane(warp->alive), FAILURE_RACE,
                  "race: it %s %s of a wgmma that it has not waited for",
                  is_output ? "writes" : "reads",
                  use->is_accumulator ? "an accumulator" : "an operand");
        }
        use->used_after = state->fences;
        use->is_accumulator &= !is_output;
    }
}

void hold_register(warp_t *warp, uint32_t reg, bool is_accumulator) {
    in_flight_t *state = warp->in_flight;
    register_use_t *use = &state->registers[reg];
    if (use->used_after == state->fences)
        fault(warp, 0, FAILURE_RACE, "race: no wgmma.fence has come since the last use of %s",
              is_accumulator ? "an accumulator" : "a register of A");
    use->group = state->committed + 1;
    use->is_accumulator = is_accumulator;
}

const uint8_t *hold_shared_chunk(warp_t *warp, uint32_t offset) {
    in_flight_t *state = warp->in_flight;
    if (state->chunk_count == state->chunk_capacity) {
        const size_t capacity = 2 * state->chunk_capacity + 1024;
        held_chunk_t *longer = realloc(state->chunks, capacity * sizeof *longer);
        if (!longer)
            fault(warp, 0, FAILURE_NO_MEMORY, "the host has no memory for another wgmma");
        state->chunks = longer;
        state->chunk_capacity = capacity;
    }
    state->chunks[state->chunk_count++] =
        (held_chunk_t){offset, state->committed + 1, lane_stamp(warp, 0)};
    return shared_begin_async_read(warp, offset);
}

void in_flight_fence(warp_t *warp) {
    warp->in_flight->fences++;
}

void in_flight_commit(warp_t *warp) {
    warp->in_flight->committed++;
}

void in_flight_wait(warp_t *warp, uint32_t pending) {
    in_flight_t *state = warp->in_flight;
    if (state->committed - state->retired <= pending)
        return;
    state->retired = state->committed - pending;
    size_t done = 0;
    for (; done < state->chunk_count && state->chunks[done].group <= state->retired; done++)
        shared_end_async_read(warp, state->chunks[done].offset, state->chunks[done].issued);
    state->chunk_count -= done;
    if (done)
        memmove(state->chunks, state->chunks + done, state->chunk_count * sizeof(held_chunk_t));
    warp->seen.times[warp->index] = ++warp->block->now; /* every lane has waited */
}
