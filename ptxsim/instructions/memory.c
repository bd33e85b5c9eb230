/* ld and st, in every state space. */
#include "ptxsim/instructions/memory.h"

#include <inttypes.h>

static const ptxsim_class_t space_categories[] = {
    [SPACE_GENERIC] = PTXSIM_GLOBAL, [SPACE_GLOBAL] = PTXSIM_GLOBAL, [SPACE_SHARED] = PTXSIM_SHARED,
    [SPACE_LOCAL] = PTXSIM_LOCAL,    [SPACE_PARAM] = PTXSIM_MOVE,
};

static void check_range(const warp_t *self, const request_t *access, uint32_t limit,
                        const char *what) {
    check_alignment(self, access, what);
    EACH_LANE_OF(lane, access->lanes) {
        if (access->address[lane] + access->size > limit)
            fault(self, lane, FAILURE_BOUNDS,
                  "out-of-bounds %s of %u bytes at offset %" PRId32 ", where there are %u", what,
                  access->size, (int32_t)access->address[lane], limit);
    }
}

static void access_local(warp_t *self, const request_t *access, payload_t *data, bool is_write) {
    const uint32_t size = self->block->kernel->local_size;
    check_range(self, access, size, is_write ? "local write" : "local read");
    EACH_LANE_OF(lane, access->lanes) {
        const size_t offset = (size_t)lane * size + access->address[lane];
        if (is_write) {
            memcpy(self->local + offset, data->words[lane], access->size);
            memset(self->local_written + offset, true, access->size);
        } else if (memchr(self->local_written + offset, false, access->size)) {
            fault(self, lane, FAILURE_UNINITIALIZED,
                  "uninitialized local read of %u bytes at offset %" PRIu64, access->size,
                  access->address[lane]);
        } else {
            memcpy(data->words[lane], self->local + offset, MAX_ACCESS);
        }
    }
}

static void access_parameters(warp_t *self, const request_t *access, payload_t *data,
                              bool is_write) {
    if (is_write)
        fault(self, first_lane(access->lanes), FAILURE_BOUNDS, "parameters cannot be written");
    check_range(self, access, self->block->kernel->parameter_size, "parameter read");
    EACH_LANE_OF(lane, access->lanes) {
        memcpy(data->words[lane], self->block->launch->parameters + access->address[lane],
               MAX_ACCESS);
    }
}

INLINE void access_space(warp_t *self, state_space_t space, const request_t *access,
                         payload_t *data, bool is_write) {
    if (space == SPACE_GLOBAL && is_write) {
        global_write(self, access, data);
    } else if (space == SPACE_GLOBAL) {
        global_read(self, access, NULL, data);
    } else if (space == SPACE_SHARED) {
        if (is_write)
            shared_write(self, access, data);
        else
            shared_read(self, access, data);
        count_wavefronts(self, access, false);
    } else {
        (space == SPACE_LOCAL ? access_local : access_parameters)(self, access, data, is_write);
    }
}

/* Lanes may differ in their space. The instruction is counted under that of the first. */
static void access_generic(warp_t *self, request_t *access, payload_t *data, bool is_write) {
    lane_mask_t lanes[SPACE_PARAM + 1] = {0};
    const unsigned first = first_lane(access->lanes);
    EACH_LANE_OF(lane, access->lanes) {
        state_space_t space = SPACE_PARAM;
        while (space > SPACE_GLOBAL && access->address[lane] - window_of(space) > UINT32_MAX)
            space--;
        access->address[lane] -= space == SPACE_GLOBAL ? 0 : window_of(space);
        lanes[space] |= 1U << lane;
    }
    for (state_space_t space = SPACE_GLOBAL; space <= SPACE_PARAM; space++) {
        if ((access->lanes = lanes[space]))
            access_space(self, space, access, data, is_write);
        if (has_lane(lanes[space], first)) {
            self->block->counters.instructions[self->current->category]--;
            self->block->counters.instructions[space_categories[space]]++;
        }
    }
}

INLINE void access_memory(warp_t *self, const instruction_t *in, request_t *access, payload_t *data,
                          bool is_write) {
    if (in->memory.space == SPACE_GENERIC)
        access_generic(self, access, data, is_write);
    else
        access_space(self, in->memory.space, access, data, is_write);
}

/* An element narrower than its register is extended by its type's sign. */
static VECTORIZED void load(warp_t *self, const instruction_t *in) {
    const unsigned bits = in->memory.type.bits, count = in->memory.count;
    const uint32_t sign = in->memory.type.kind == TYPE_SIGNED ? UINT32_MAX : 0;
    const unsigned spare = 32 - at_most(bits, 32);
    request_t access;
    payload_t data = {0};
    row_t words[MAX_ACCESS / 4], value;
    start_request(&access, self, operand(self, in, count), in->memory.displacement,
                  in->memory.space);
    access_memory(self, in, &access, &data, false);
    EACH_LANE(lane) {
        for (unsigned word = 0; word < MAX_ACCESS / 4; word++)
            words[word].lane[lane] = data.words[lane][word];
    }
    for (unsigned element = 0, start = 0; element < count; element++, start += bits) {
        const row_t *word = &words[start / 32];
        EACH_LANE(lane) {
            const uint32_t at_top = word->lane[lane] << (spare - start % 32);
            value.lane[lane] = at_top >> spare | ((uint32_t)((int32_t)at_top >> spare) & sign);
        }
        merge_row(operand(self, in, element), &value, self->active);
        if (is_wide(in, element)) {
            EACH_LANE(lane) value.lane[lane] = (uint32_t)(get_s32(&value, lane) >> 31) & sign;
            merge_row(operand(self, in, element) + 1, bits == 64 ? word + 1 : &value, self->active);
        }
    }
}

static VECTORIZED void store(warp_t *self, const instruction_t *in) {
    const unsigned bits = in->memory.type.bits;
    const uint32_t mask = (uint32_t)low_bits(UINT32_MAX, bits);
    request_t access;
    payload_t data;
    row_t words[MAX_ACCESS / 4] = {0};
    for (unsigned element = 0, start = 0; element < in->memory.count; element++, start += bits) {
        const row_t *value = operand(self, in, 1 + element);
        EACH_LANE(lane) words[start / 32].lane[lane] |= (value->lane[lane] & mask) << start % 32;
        if (bits == 64)
            words[start / 32 + 1] = value[1];
    }
    EACH_LANE(lane) {
        for (unsigned word = 0; word < MAX_ACCESS / 4; word++)
            data.words[lane][word] = words[word].lane[lane];
    }
    start_request(&access, self, operand(self, in, 0), in->memory.displacement, in->memory.space);
    access_memory(self, in, &access, &data, true);
}

void take_prefetch_hint(parser_t *self) {
    if (take(self, "L2::256B"))
        need_sm_80(self);
    else
        take(self, "L2::64B|L2::128B");
}

void parse_cache_policy(parser_t *self) {
    if (take(self, "L2::cache_hint")) {
        need_sm_80(self);
        expect_mark(self, ',');
        parse_source(self, 64);
    }
}

static void decode_access(parser_t *self, bool is_write) {
    instruction_t *in = self->in;
    const int space = take_choice(self, "global|shared|local|param");
    if (space >= 0)
        in->memory.space = (uint8_t)(SPACE_GLOBAL + space);
    else if (take(self, "shared::cta"))
        in->memory.space = SPACE_SHARED;
    else if (!is_write && take(self, "const"))
        in->memory.space = SPACE_GLOBAL;
    in->memory.type = expect_type(self, "b8|u8|s8|b16|u16|s16|b32|u32|s32|f32|b64|u64|s64|f64");
    in->memory.count = (uint8_t)(1 << (take_choice(self, "v2|v4") + 1));
    in->memory.size = (uint8_t)(in->memory.count * in->memory.type.bits / 8);
    if (in->memory.size > MAX_ACCESS || (is_write && in->memory.space == SPACE_PARAM))
        refuse_form(self);
    take(self, "weak|volatile");
    take(self, is_write ? "wb|cg|cs|wt" : "ca|cg|cs|lu|cv");
    take(self,
         "L1::evict_normal|L1::evict_unchanged|L1::evict_first|L1::evict_last|L1::no_allocate");
    in->flow = FLOW_MASKED;
    in->category = (uint8_t)space_categories[in->memory.space];
}

static void decode_load(parser_t *self) {
    instruction_t *in = self->in;
    decode_access(self, false);
    if (in->memory.space == SPACE_GLOBAL)
        take(self, "nc");
    take_prefetch_hint(self);
    parse_vector(self, in->memory.count, in->memory.type.bits | OR_WIDER, parse_output);
    expect_mark(self, ',');
    in->memory.displacement = parse_address(self, in->memory.space);
    parse_cache_policy(self);
}

static void decode_store(parser_t *self) {
    instruction_t *in = self->in;
    decode_access(self, true);
    in->memory.displacement = parse_address(self, in->memory.space);
    expect_mark(self, ',');
    parse_vector(self, in->memory.count, in->memory.type.bits | OR_WIDER, parse_input);
    parse_cache_policy(self);
}

static void do_nothing(warp_t *self, const instruction_t *in) {
    (void)self;
    (void)in;
}

static void decode_prefetch(parser_t *self) {
    parse_address(self, SPACE_GENERIC);
}

/* Nothing reads a policy here, so its register is left as it was. */
static void decode_policy(parser_t *self) {
    need_sm_80(self);
    take(self, "L2::evict_first|L2::evict_unchanged");
    if (accept_mark(self, ','))
        parse_source(self, 32);
}

/* Memory is sequentially consistent here, so fences have nothing to do. */
const form_t memory_forms[] = {
    {"ld|ldu.*", PTXSIM_GLOBAL, load, NULL, decode_load},
    {"st.*", PTXSIM_GLOBAL, store, NULL, decode_store},
    {"prefetch.?global.L1|L2|L2::evict_last|L2::evict_normal", PTXSIM_GLOBAL, do_nothing, NULL,
     decode_prefetch},
    {"createpolicy.fractional.L2::evict_first|L2::evict_normal|L2::evict_last|L2::evict_unchanged"
     ".b64.*",
     PTXSIM_MOVE, do_nothing, "d=", decode_policy},
    {"membar.cta|gl|sys", PTXSIM_CONTROL, do_nothing, NULL, NULL},
    {"fence.?sc|acq_rel.cta|gpu|sys", PTXSIM_CONTROL, do_nothing, NULL, NULL},
    {0},
};
