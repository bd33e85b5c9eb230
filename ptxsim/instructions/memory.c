/* ld and st, in every state space. */
#include "ptxsim/instructions/memory.h"

#include <inttypes.h>

static const ptxsim_class_t space_categories[] = {
    [SPACE_GENERIC] = PTXSIM_GLOBAL, [SPACE_GLOBAL] = PTXSIM_GLOBAL, [SPACE_SHARED] = PTXSIM_SHARED,
    [SPACE_LOCAL] = PTXSIM_LOCAL,    [SPACE_PARAM] = PTXSIM_MOVE,
};

static void check_range(const warp_t *warp, const request_t *access, uint32_t limit,
                        const char *access_name) {
    check_alignment(warp, access, access_name);
    EACH_LANE_OF(lane, access->lanes) {
        if (access->address[lane] + access->size > limit)
            fault(warp, lane, FAILURE_BOUNDS,
                  "out-of-bounds %s of %u bytes at offset %" PRId32 ", where there are %u",
                  access_name, access->size, (int32_t)access->address[lane], limit);
    }
}

static void access_local(warp_t *warp, const request_t *access, payload_t *data, bool is_write) {
    const uint32_t size = warp->block->kernel->local_size;
    check_range(warp, access, size, is_write ? "local write" : "local read");
    EACH_LANE_OF(lane, access->lanes) {
        const size_t offset = (size_t)lane * size + access->address[lane];
        if (is_write) {
            memcpy(warp->local + offset, data->words[lane], access->size);
            memset(warp->local_written + offset, true, access->size);
        } else if (memchr(warp->local_written + offset, false, access->size)) {
            fault(warp, lane, FAILURE_UNINITIALIZED,
                  "uninitialized local read of %u bytes at offset %" PRIu64, access->size,
                  access->address[lane]);
        } else {
            memcpy(data->words[lane], warp->local + offset, MAX_ACCESS);
        }
    }
}

static void access_parameters(warp_t *warp, const request_t *access, payload_t *data,
                              bool is_write) {
    if (is_write)
        fault(warp, first_lane(access->lanes), FAILURE_BOUNDS, "parameters cannot be written");
    check_range(warp, access, warp->block->kernel->parameter_size, "parameter read");
    EACH_LANE_OF(lane, access->lanes) {
        memcpy(data->words[lane], warp->block->launch->parameters + access->address[lane],
               MAX_ACCESS);
    }
}

INLINE void access_space(warp_t *warp, state_space_t space, const request_t *access,
                         payload_t *data, bool is_write) {
    if (space == SPACE_GLOBAL && is_write) {
        global_write(warp, access, data);
    } else if (space == SPACE_GLOBAL) {
        global_read(warp, access, NULL, data);
    } else if (space == SPACE_SHARED) {
        if (is_write)
            shared_write(warp, access, data);
        else
            shared_read(warp, access, data);
        count_wavefronts(warp, access, false);
    } else {
        (space == SPACE_LOCAL ? access_local : access_parameters)(warp, access, data, is_write);
    }
}

/* Lanes may differ in their space. The instruction is counted under that of the first. */
static void access_generic(warp_t *warp, request_t *access, payload_t *data, bool is_write) {
    lane_mask_t lanes[SPACE_PARAM + 1] = {0};
    const unsigned first = first_lane(access->lanes);
    EACH_LANE_OF(lane, access->lanes) {
        state_space_t space = SPACE_PARAM;
        while (space > SPACE_GLOBAL &&
               access->address[lane] - generic_window_of(space) > UINT32_MAX)
            space--;
        access->address[lane] -= space == SPACE_GLOBAL ? 0 : generic_window_of(space);
        lanes[space] |= 1U << lane;
    }
    for (state_space_t space = SPACE_GLOBAL; space <= SPACE_PARAM; space++) {
        if ((access->lanes = lanes[space]))
            access_space(warp, space, access, data, is_write);
        if (has_lane(lanes[space], first)) {
            warp->block->counters.instructions[warp->current->category]--;
            warp->block->counters.instructions[space_categories[space]]++;
        }
    }
}

INLINE void access_memory(warp_t *warp, const instruction_t *insn, request_t *access,
                          payload_t *data, bool is_write) {
    if (insn->memory.space == SPACE_GENERIC)
        access_generic(warp, access, data, is_write);
    else
        access_space(warp, insn->memory.space, access, data, is_write);
}

/* An element narrower than its register is extended by its type's sign. */
static VECTORIZED void load(warp_t *warp, const instruction_t *insn) {
    const unsigned bits = insn->memory.type.bits, count = insn->memory.count;
    const uint32_t sign = insn->memory.type.kind == TYPE_SIGNED ? UINT32_MAX : 0;
    const unsigned spare = 32 - min_u32_of(bits, 32);
    request_t access;
    payload_t data = {0};
    warp_reg_t words[MAX_ACCESS / 4], value;
    start_request(&access, warp, operand(warp, insn, count), insn->memory.displacement,
                  insn->memory.space);
    access_memory(warp, insn, &access, &data, false);
    EACH_LANE(lane) {
        for (unsigned word = 0; word < MAX_ACCESS / 4; word++)
            words[word].lane[lane] = data.words[lane][word];
    }
    for (unsigned element = 0, start = 0; element < count; element++, start += bits) {
        const warp_reg_t *word = &words[start / 32];
        EACH_LANE(lane) {
            const uint32_t at_top = word->lane[lane] << (spare - start % 32);
            value.lane[lane] = at_top >> spare | ((uint32_t)((int32_t)at_top >> spare) & sign);
        }
        merge_reg(operand(warp, insn, element), &value, warp->active);
        if (is_wide(insn, element)) {
            EACH_LANE(lane) value.lane[lane] = (uint32_t)(get_s32(&value, lane) >> 31) & sign;
            merge_reg(operand(warp, insn, element) + 1, bits == 64 ? word + 1 : &value,
                      warp->active);
        }
    }
}

static VECTORIZED void store(warp_t *warp, const instruction_t *insn) {
    const unsigned bits = insn->memory.type.bits;
    const uint32_t mask = (uint32_t)low_bits(UINT32_MAX, bits);
    request_t access;
    payload_t data;
    warp_reg_t words[MAX_ACCESS / 4] = {0};
    for (unsigned element = 0, start = 0; element < insn->memory.count; element++, start += bits) {
        const warp_reg_t *value = operand(warp, insn, 1 + element);
        EACH_LANE(lane) words[start / 32].lane[lane] |= (value->lane[lane] & mask) << start % 32;
        if (bits == 64)
            words[start / 32 + 1] = value[1];
    }
    EACH_LANE(lane) {
        for (unsigned word = 0; word < MAX_ACCESS / 4; word++)
            data.words[lane][word] = words[word].lane[lane];
    }
    start_request(&access, warp, operand(warp, insn, 0), insn->memory.displacement,
                  insn->memory.space);
    access_memory(warp, insn, &access, &data, true);
}

void take_prefetch_hint(parser_t *parser) {
    if (take_modifier(parser, "L2::256B"))
        require_sm_80(parser);
    else
        take_modifier(parser, "L2::64B|L2::128B");
}

void parse_cache_policy(parser_t *parser) {
    if (take_modifier(parser, "L2::cache_hint")) {
        require_sm_80(parser);
        expect_punct(parser, ',');
        parse_source(parser, 64);
    }
}

static void decode_access(parser_t *parser, bool is_write) {
    instruction_t *insn = parser->insn;
    const int space = take_modifier_choice(parser, "global|shared|local|param");
    if (space >= 0)
        insn->memory.space = (uint8_t)(SPACE_GLOBAL + space);
    else if (take_modifier(parser, "shared::cta"))
        insn->memory.space = SPACE_SHARED;
    else if (!is_write && take_modifier(parser, "const"))
        insn->memory.space = SPACE_GLOBAL;
    insn->memory.type = expect_type(parser, "b8|u8|s8|b16|u16|s16|b32|u32|s32|f32|b64|u64|s64|f64");
    insn->memory.count = (uint8_t)(1 << (take_modifier_choice(parser, "v2|v4") + 1));
    insn->memory.size = (uint8_t)(insn->memory.count * insn->memory.type.bits / 8);
    if (insn->memory.size > MAX_ACCESS || (is_write && insn->memory.space == SPACE_PARAM))
        unsupported_instruction(parser);
    take_modifier(parser, "weak|volatile");
    take_modifier(parser, is_write ? "wb|cg|cs|wt" : "ca|cg|cs|lu|cv");
    take_modifier(
        parser,
        "L1::evict_normal|L1::evict_unchanged|L1::evict_first|L1::evict_last|L1::no_allocate");
    insn->flow = FLOW_MASKED;
    insn->category = (uint8_t)space_categories[insn->memory.space];
}

static void decode_load(parser_t *parser) {
    instruction_t *insn = parser->insn;
    decode_access(parser, false);
    if (insn->memory.space == SPACE_GLOBAL)
        take_modifier(parser, "nc");
    take_prefetch_hint(parser);
    parse_vector(parser, insn->memory.count, insn->memory.type.bits | OR_WIDER, parse_output);
    expect_punct(parser, ',');
    insn->memory.displacement = parse_address(parser, insn->memory.space);
    parse_cache_policy(parser);
}

static void decode_store(parser_t *parser) {
    instruction_t *insn = parser->insn;
    decode_access(parser, true);
    insn->memory.displacement = parse_address(parser, insn->memory.space);
    expect_punct(parser, ',');
    parse_vector(parser, insn->memory.count, insn->memory.type.bits | OR_WIDER, parse_input);
    parse_cache_policy(parser);
}

void do_nothing(warp_t *warp, const instruction_t *insn) {
    (void)warp;
    (void)insn;
}

static void decode_prefetch(parser_t *parser) {
    parse_address(parser, SPACE_GENERIC);
}

/* Nothing reads a policy here, so its register is left as it was. */
static void decode_policy(parser_t *parser) {
    require_sm_80(parser);
    take_modifier(parser, "L2::evict_first|L2::evict_unchanged");
    if (accept_punct(parser, ','))
        parse_source(parser, 32);
}

/* Only barriers and atomics order memory here, so these fences have nothing to do. */
const form_t memory_forms[] = {
    {"ld|ldu.*", PTXSIM_GLOBAL, load, NULL, decode_load},
    {"st.*", PTXSIM_GLOBAL, store, NULL, decode_store},
    {"prefetch.?global.L1|L2|L2::evict_last|L2::evict_normal", PTXSIM_GLOBAL, do_nothing, NULL,
     decode_prefetch},
    {"prefetch.?param|const.tensormap", PTXSIM_GLOBAL, do_nothing, NULL, decode_prefetch},
    {"createpolicy.fractional.L2::evict_first|L2::evict_normal|L2::evict_last|L2::evict_unchanged"
     ".b64.*",
     PTXSIM_MOVE, do_nothing, "d=", decode_policy},
    {"membar.cta|gl|sys", PTXSIM_CONTROL, do_nothing, NULL, NULL},
    {"fence.mbarrier_init.release.cluster", PTXSIM_CONTROL, do_nothing, NULL, require_sm_90},
    {"fence.?sc|acq_rel.cta|gpu|sys", PTXSIM_CONTROL, do_nothing, NULL, NULL},
    {0},
};
