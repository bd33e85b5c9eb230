/* Runs one warp. Lanes that branch apart become paths. The path at the lowest rank runs first, so
 * that paths meet, and merge, where their branches join. One that reaches a collective instruction
 * without all of its members waits there for them. */
#include "ptxsim/execute/state.h"

static const instruction_t *instruction_of(const warp_t *self, const path_t *which) {
    return &self->block->kernel->code[which->position];
}

static void park(warp_t *self, const instruction_t *at, lane_mask_t lanes, bool waiting) {
    const uint32_t position = (uint32_t)(at - self->block->kernel->code);
    if (!lanes)
        return;
    for (path_t *other = self->paths; other < self->paths + self->path_count; other++) {
        if (other->position == position) {
            *other = (path_t){position, other->lanes | lanes, false};
            return;
        }
    }
    self->paths[self->path_count++] = (path_t){position, lanes, waiting};
}

static path_t *earliest_path(warp_t *self) {
    path_t *best = NULL;
    for (path_t *next = self->paths; next < self->paths + self->path_count; next++) {
        if (!next->waiting &&
            (!best || instruction_of(self, next)->rank < instruction_of(self, best)->rank))
            best = next;
    }
    return best;
}

static void exit_lanes(warp_t *self, lane_mask_t lanes) {
    self->alive &= ~lanes;
    for (uint32_t index = 0; index < self->path_count; index++)
        self->paths[index].waiting = false;
}

INLINE lane_mask_t guarded(const warp_t *self, const instruction_t *in, lane_mask_t lanes) {
    if (!in->guard)
        return lanes;
    const lane_mask_t holds = lanes_where(&self->rows[in->guard]);
    return lanes & (in->guard_negated ? ~holds : holds);
}

/* The living lanes that the active ones name as members. */
INLINE lane_mask_t members_of(const warp_t *self, const instruction_t *in, lane_mask_t active) {
    if (!in->members)
        return self->alive;
    const row_t *members = &self->rows[in->members];
    lane_mask_t named = 0, naming_themselves = 0;
    for (unsigned lane = 0; lane < WARP_SIZE; lane++) {
        named |= members->lane[lane] & (0 - (active >> lane & 1));
        naming_themselves |= members->lane[lane] & 1U << lane;
    }
    if (active & ~naming_themselves)
        fault(self, first_lane(active & ~naming_themselves), FAILURE_UNDEFINED,
              "the thread is not in its own member mask");
    return named & self->alive;
}

/* Orders the memory accesses of some lanes. */
static void synchronize(warp_t *self, lane_mask_t lanes) {
    const uint32_t now = ++self->block->now;
    if (lanes == self->alive) {
        self->warp_seen[self->index] = now;
        return;
    }
    uint32_t seen[WARP_SIZE] = {0};
    EACH_LANE_OF(lane, lanes) {
        for (unsigned other = 0; other < WARP_SIZE; other++) {
            if (seen[other] < self->lane_seen[lane][other])
                seen[other] = self->lane_seen[lane][other];
        }
        seen[lane] = now;
    }
    EACH_LANE_OF(lane, lanes) {
        memcpy(self->lane_seen[lane], seen, sizeof seen);
    }
}

/* Lanes may give different masks, as when each half of a warp synchronizes by itself. */
static void synchronize_members(warp_t *self, const instruction_t *in, lane_mask_t active) {
    while (active) {
        const lane_mask_t team = self->rows[in->members].lane[first_lane(active)] & self->alive;
        synchronize(self, team);
        active &= ~team;
    }
}

/* Every path waits. That is legal only if some wait for one another at different bar.warp.sync. */
static void resolve_waits(warp_t *self) {
    lane_mask_t syncing = 0;
    for (const path_t *next = self->paths; next < self->paths + self->path_count; next++) {
        if (instruction_of(self, next)->flow == FLOW_WARP_SYNC)
            syncing |= next->lanes;
    }
    for (const path_t *next = self->paths; next < self->paths + self->path_count; next++) {
        const instruction_t *in = self->current = instruction_of(self, next);
        const lane_mask_t team = members_of(self, in, guarded(self, in, next->lanes));
        if (in->flow != FLOW_WARP_SYNC || team & ~syncing)
            continue;
        path_t before[WARP_SIZE];
        const uint32_t count = self->path_count;
        memcpy(before, self->paths, sizeof before);
        self->path_count = 0;
        for (const path_t *old = before; old < before + count; old++) {
            park(self, instruction_of(self, old) + 1, old->lanes & team, false);
            park(self, instruction_of(self, old), old->lanes & ~team, false);
        }
        self->block->counters.instructions[in->category]++;
        synchronize(self, team);
        return;
    }
    const path_t *first = &self->paths[0], *last = &self->paths[self->path_count - 1];
    self->current = instruction_of(self, first);
    fault(self, first_lane(first->lanes), FAILURE_DEADLOCK,
          "deadlock: it waits for the rest of its warp, but lane %u waits at PTX line %u",
          first_lane(last->lanes), instruction_of(self, last)->line);
}

INLINE void run_some_lanes(warp_t *self, const instruction_t *in, lane_mask_t active) {
    row_t before[MAX_OUTPUTS][2];
    const unsigned output_count = in->output_count;
    for (unsigned output = 0; output < output_count; output++) {
        before[output][0] = operand(self, in, output)[0];
        before[output][1] = operand(self, in, output)[is_wide(in, output)];
    }
    in->run(self, in);
    for (unsigned output = 0; output < output_count; output++) {
        for (unsigned half = 0; half <= is_wide(in, output); half++)
            merge_row(operand(self, in, output) + half, &before[output][half], ~active);
    }
}

/* False if the path must wait for lanes that are elsewhere. */
INLINE bool gather_members(warp_t *self, const instruction_t *in, lane_mask_t lanes) {
    const lane_mask_t absent = members_of(self, in, self->active) & ~self->active;
    if (absent & lanes)
        fault(self, first_lane(absent & lanes), FAILURE_DEADLOCK,
              "deadlock: it skips an instruction at which the rest of its warp waits for it");
    if (absent)
        park(self, in, lanes, true);
    return !absent;
}

/* A block after the first faulty one is not needed, and might never end. */
INLINE void stop_if_abandoned(block_t *home) {
    if (atomic_load_explicit(&home->schedule->first_faulty_turn, memory_order_relaxed) < home->turn)
        longjmp(home->escape, 1);
}

/* Runs an instruction that may not lead to the next one. Returns NULL if the path has ended, or
 * has been parked. */
INLINE const instruction_t *steer(warp_t *self, const instruction_t *in, lane_mask_t lanes) {
    const lane_mask_t active = self->active;
    if (in->flow == FLOW_BRANCH) {
        const instruction_t *target = &self->block->kernel->code[in->target];
        stop_if_abandoned(self->block);
        if (active == lanes)
            return target;
        park(self, target, active, false);
        park(self, in + 1, lanes & ~active, false);
        return NULL;
    }
    if (in->flow == FLOW_EXIT) {
        exit_lanes(self, active);
        park(self, in + 1, lanes & ~active, false);
        return NULL;
    }
    if (!gather_members(self, in, lanes)) {
        self->block->counters.instructions[in->category]--; /* it will be issued again */
        return NULL;
    }
    if (in->flow == FLOW_BARRIER) {
        self->state = WARP_AT_BARRIER;
        park(self, in + 1, lanes, false);
        return NULL;
    }
    if (in->flow == FLOW_WARP_SYNC)
        synchronize_members(self, in, active);
    else
        in->run(self, in);
    return in + 1;
}

/* Until the path splits, waits, ends, or reaches the rank at which another stands. */
static VECTORIZED void run_path(warp_t *self, const instruction_t *in, lane_mask_t lanes,
                                uint32_t rank_limit) {
    uint64_t *issued = self->block->counters.instructions;
    while (in && in->rank < rank_limit) {
        const lane_mask_t active = guarded(self, in, lanes);
        issued[in->category]++;
        if (in->flow == FLOW_LANEWISE && active == self->alive) {
            in->run(self, in);
        } else if (active) {
            self->current = in;
            self->active = active;
            if (in->flow == FLOW_LANEWISE) {
                run_some_lanes(self, in, active);
            } else if (in->flow == FLOW_MASKED) {
                in->run(self, in);
            } else {
                in = steer(self, in, lanes);
                continue;
            }
        }
        in++;
    }
    if (in)
        park(self, in, lanes, false);
}

void warp_run(warp_t *self) {
    while (self->state == WARP_READY) {
        path_t *earliest = earliest_path(self);
        if (earliest) {
            const path_t taken = *earliest;
            *earliest = self->paths[--self->path_count];
            const path_t *rival = earliest_path(self);
            run_path(self, instruction_of(self, &taken), taken.lanes,
                     rival ? instruction_of(self, rival)->rank : UINT32_MAX);
        } else if (self->alive) {
            resolve_waits(self);
        } else {
            self->state = WARP_EXITED;
        }
    }
}
