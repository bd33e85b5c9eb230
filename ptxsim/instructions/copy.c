/* cp.async. The source is read at once, but reaches shared memory only at the wait that covers it:
 * the latest that hardware may deliver it. Groups are counted for each lane. */
#include <stdlib.h>

#include "ptxsim/instructions/memory.h"

static pending_copy_t *append_copy(warp_t *warp) {
    if (warp->copy_count == warp->copy_capacity && warp->first_copy > warp->copy_capacity / 2) {
        warp->copy_count -= warp->first_copy;
        memmove(warp->copies, warp->copies + warp->first_copy,
                warp->copy_count * sizeof(pending_copy_t));
        warp->first_copy = 0;
    }
    if (warp->copy_count == warp->copy_capacity) {
        const uint32_t capacity = 2 * warp->copy_capacity + 16;
        pending_copy_t *longer = realloc(warp->copies, capacity * sizeof *longer);
        if (!longer)
            fault(warp, first_lane(warp->active), FAILURE_NO_MEMORY,
                  "the host has no memory for another cp.async");
        warp->copies = longer;
        warp->copy_capacity = capacity;
    }
    return &warp->copies[warp->copy_count++];
}

/* The operands are the destination, the source, and how much of the source there is. */
static VECTORIZED void start_copy(warp_t *warp, const instruction_t *insn) {
    const uint32_t size = insn->memory.size;
    pending_copy_t *copy = append_copy(warp);
    warp_reg_t sizes = *operand(warp, insn, 2);
    if (insn->memory.ignores_source) {
        EACH_LANE(lane) sizes.lane[lane] = size & ~sizes.lane[lane];
    }
    lane_mask_t empty = 0, partial = 0;
    for (unsigned lane = 0; lane < WARP_SIZE; lane++) {
        empty |= (uint32_t)(sizes.lane[lane] == 0) << lane;
        partial |= (uint32_t)(sizes.lane[lane] != size) << lane;
    }
    EACH_LANE_OF(lane, partial & warp->active) {
        if (sizes.lane[lane] > size)
            fault(warp, lane, FAILURE_UNDEFINED, "a cp.async of %u bytes has a source of %u", size,
                  sizes.lane[lane]);
    }
    request_t source;
    start_request(&source, warp, operand(warp, insn, 1), insn->memory.source_displacement,
                  SPACE_GLOBAL);
    source.lanes &= ~empty;
    global_read(warp, &source, sizes.lane, &copy->data);
    EACH_LANE_OF(lane, partial & warp->active) {
        memset((uint8_t *)copy->data.words[lane] + sizes.lane[lane], 0, size - sizes.lane[lane]);
    }
    start_request(&copy->destination, warp, operand(warp, insn, 0), insn->memory.displacement,
                  SPACE_SHARED);
    shared_reserve(warp, &copy->destination);
    count_wavefronts(warp, &copy->destination, false);
    memcpy(copy->group, warp->committed_groups, sizeof copy->group);
    copy->origin = insn;
}

static VECTORIZED void commit_group(warp_t *warp, const instruction_t *insn) {
    (void)insn;
    const lane_mask_t active = warp->active;
    EACH_LANE(lane) warp->committed_groups[lane] += active >> lane & 1;
}

/* The option is how many of the latest groups may stay pending. */
static VECTORIZED void wait_group(warp_t *warp, const instruction_t *insn) {
    for (uint32_t index = warp->first_copy; index < warp->copy_count; index++) {
        pending_copy_t *copy = &warp->copies[index];
        lane_mask_t due = 0;
        for (unsigned lane = 0; lane < WARP_SIZE; lane++)
            due |= (uint32_t)(warp->committed_groups[lane] - copy->group[lane] > insn->option)
                   << lane;
        due &= warp->active & copy->destination.lanes;
        if (due)
            shared_deliver(warp, copy, due);
        copy->destination.lanes &= ~due;
        if (!copy->destination.lanes && index == warp->first_copy)
            warp->first_copy++;
    }
}

static void wait_all(warp_t *warp, const instruction_t *insn) {
    commit_group(warp, insn);
    wait_group(warp, insn);
}

static void decode_group(parser_t *parser) {
    require_sm_80(parser);
    parser->insn->flow = FLOW_MASKED;
}

static void decode_wait(parser_t *parser) {
    decode_group(parser);
    parser->insn->option = (uint32_t)expect_constant(parser);
}

static void decode_copy(parser_t *parser) {
    instruction_t *insn = parser->insn;
    const bool skips_l1 = expect_modifier_choice(parser, "ca|cg");
    decode_group(parser);
    insn->is_cp_async = true;
    take_prefetch_hint(parser);
    insn->memory.displacement = parse_address(parser, SPACE_SHARED);
    expect_punct(parser, ',');
    insn->memory.source_displacement = parse_address(parser, SPACE_GLOBAL);
    expect_punct(parser, ',');
    const uint64_t size = expect_constant(parser);
    if (size != 16 && (skips_l1 || (size != 4 && size != 8)))
        parse_error(parser, "cp.async.ca moves 4, 8 or 16 bytes, and cp.async.cg 16");
    insn->memory.size = (uint8_t)size;
    /* What follows may be the cache policy instead. */
    const token_t *comma = parser->next;
    if (accept_punct(parser, ',') && next_register_bits(parser) != 64) {
        insn->memory.ignores_source = next_register_bits(parser) == 1;
        parse_input(parser, insn->memory.ignores_source ? 1 : 32);
    } else {
        parser->next = comma;
        add_constant(parser, size, 32);
    }
    parse_cache_policy(parser);
}

const form_t copy_forms[] = {
    {"cp.async.commit_group", PTXSIM_CONTROL, commit_group, NULL, decode_group},
    {"cp.async.wait_group", PTXSIM_CONTROL, wait_group, NULL, decode_wait},
    {"cp.async.wait_all", PTXSIM_CONTROL, wait_all, NULL, decode_group},
    {"cp.async.shared|shared::cta.global.*", PTXSIM_GLOBAL, start_copy, NULL, decode_copy},
    {0},
};
