/* cp.async. The source is read at once, but reaches shared memory only at the wait that covers it:
 * the latest that hardware may deliver it. Groups are counted for each lane. */
#include <stdlib.h>

#include "ptxsim/instructions/memory.h"

static pending_copy_t *append_copy(warp_t *self) {
    if (self->copy_count == self->copy_capacity && self->first_copy > self->copy_capacity / 2) {
        self->copy_count -= self->first_copy;
        memmove(self->copies, self->copies + self->first_copy,
                self->copy_count * sizeof(pending_copy_t));
        self->first_copy = 0;
    }
    if (self->copy_count == self->copy_capacity) {
        const uint32_t capacity = 2 * self->copy_capacity + 16;
        pending_copy_t *longer = realloc(self->copies, capacity * sizeof *longer);
        if (!longer)
            fault(self, first_lane(self->active), FAILURE_NO_MEMORY,
                  "the host has no memory for another cp.async");
        self->copies = longer;
        self->copy_capacity = capacity;
    }
    return &self->copies[self->copy_count++];
}

/* The operands are the destination, the source, and how much of the source there is. */
static VECTORIZED void start_copy(warp_t *self, const instruction_t *in) {
    const uint32_t size = in->memory.size;
    pending_copy_t *copy = append_copy(self);
    row_t sizes = *operand(self, in, 2);
    if (in->memory.ignores_source) {
        EACH_LANE(lane) sizes.lane[lane] = size & ~sizes.lane[lane];
    }
    lane_mask_t empty = 0, partial = 0;
    for (unsigned lane = 0; lane < WARP_SIZE; lane++) {
        empty |= (uint32_t)(sizes.lane[lane] == 0) << lane;
        partial |= (uint32_t)(sizes.lane[lane] != size) << lane;
    }
    EACH_LANE_OF(lane, partial & self->active) {
        if (sizes.lane[lane] > size)
            fault(self, lane, FAILURE_UNDEFINED, "a cp.async of %u bytes has a source of %u", size,
                  sizes.lane[lane]);
    }
    request_t source;
    start_request(&source, self, operand(self, in, 1), in->memory.source_displacement,
                  SPACE_GLOBAL);
    source.lanes &= ~empty;
    global_read(self, &source, sizes.lane, &copy->data);
    EACH_LANE_OF(lane, partial & self->active) {
        memset((uint8_t *)copy->data.words[lane] + sizes.lane[lane], 0, size - sizes.lane[lane]);
    }
    start_request(&copy->destination, self, operand(self, in, 0), in->memory.displacement,
                  SPACE_SHARED);
    shared_reserve(self, &copy->destination);
    count_wavefronts(self, &copy->destination, false);
    memcpy(copy->group, self->committed_groups, sizeof copy->group);
    copy->origin = in;
}

static VECTORIZED void commit_group(warp_t *self, const instruction_t *in) {
    (void)in;
    const lane_mask_t active = self->active;
    EACH_LANE(lane) self->committed_groups[lane] += active >> lane & 1;
}

/* The option is how many of the latest groups may stay pending. */
static VECTORIZED void wait_group(warp_t *self, const instruction_t *in) {
    for (uint32_t index = self->first_copy; index < self->copy_count; index++) {
        pending_copy_t *copy = &self->copies[index];
        lane_mask_t due = 0;
        for (unsigned lane = 0; lane < WARP_SIZE; lane++)
            due |= (uint32_t)(self->committed_groups[lane] - copy->group[lane] > in->option)
                   << lane;
        due &= self->active & copy->destination.lanes;
        if (due)
            shared_deliver(self, copy, due);
        copy->destination.lanes &= ~due;
        if (!copy->destination.lanes && index == self->first_copy)
            self->first_copy++;
    }
}

static void wait_all(warp_t *self, const instruction_t *in) {
    commit_group(self, in);
    wait_group(self, in);
}

static void decode_group(parser_t *self) {
    need_sm_80(self);
    self->in->flow = FLOW_MASKED;
}

static void decode_wait(parser_t *self) {
    decode_group(self);
    self->in->option = (uint32_t)expect_constant(self);
}

static void decode_copy(parser_t *self) {
    instruction_t *in = self->in;
    const bool skips_l1 = expect_choice(self, "ca|cg");
    decode_group(self);
    take_prefetch_hint(self);
    in->memory.displacement = parse_address(self, SPACE_SHARED);
    expect_mark(self, ',');
    in->memory.source_displacement = parse_address(self, SPACE_GLOBAL);
    expect_mark(self, ',');
    const uint64_t size = expect_constant(self);
    if (size != 16 && (skips_l1 || (size != 4 && size != 8)))
        refuse(self, "cp.async.ca moves 4, 8 or 16 bytes, and cp.async.cg 16");
    in->memory.size = (uint8_t)size;
    /* What follows may be the cache policy instead. */
    const token_t *comma = self->next;
    if (accept_mark(self, ',') && next_register_bits(self) != 64) {
        in->memory.ignores_source = next_register_bits(self) == 1;
        parse_input(self, in->memory.ignores_source ? 1 : 32);
    } else {
        self->next = comma;
        add_constant(self, size, 32);
    }
    parse_cache_policy(self);
}

const form_t copy_forms[] = {
    {"cp.async.commit_group", PTXSIM_CONTROL, commit_group, NULL, decode_group},
    {"cp.async.wait_group", PTXSIM_CONTROL, wait_group, NULL, decode_wait},
    {"cp.async.wait_all", PTXSIM_CONTROL, wait_all, NULL, decode_group},
    {"cp.async.shared|shared::cta.global.*", PTXSIM_GLOBAL, start_copy, NULL, decode_copy},
    {0},
};
