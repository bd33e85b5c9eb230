/* What orders one block after another: atomics on global memory, and the wait for an earlier
 * grid. */
#include "ptxsim/instructions/memory.h"

/* The operands are the old value, the address, and then the addend, or what to compare and to swap
 * in. A load has neither. */
static void run_atomic(warp_t *warp, const instruction_t *insn) {
    request_t access;
    start_request(&access, warp, operand(warp, insn, 1), insn->memory.displacement, SPACE_GLOBAL);
    check_alignment(warp, &access, "atomic");
    const bool has_64_bits = access.size == sizeof(uint64_t);
    EACH_LANE_OF(lane, warp->active) {
        atomic_request_t request = {.kind = (atomic_kind_t)insn->memory.atomic,
                                    .acquires = insn->memory.acquires,
                                    .releases = insn->memory.releases,
                                    .address = access.address[lane],
                                    .size = access.size};
        for (unsigned number = 2; number < insn->operand_count; number++) {
            const warp_reg_t *value = operand(warp, insn, number);
            request.values[number - 2] = has_64_bits ? get_u64(value, lane) : get_u32(value, lane);
        }
        const uint64_t old = global_atomic(warp, lane, &request);
        if (has_64_bits)
            put_u64(operand(warp, insn, 0), lane, old);
        else
            put_u32(operand(warp, insn, 0), lane, (uint32_t)old);
    }
}

static void decode_atomic(parser_t *parser) {
    instruction_t *insn = parser->insn;
    const atomic_kind_t kind = opcode_choice(parser, "ld") == 0            ? ATOMIC_LOAD
                               : expect_modifier_choice(parser, "add|cas") ? ATOMIC_COMPARE_AND_SWAP
                                                                           : ATOMIC_ADD;
    const int order = take_modifier_choice(parser, "relaxed|acquire|release|acq_rel");
    const unsigned bits = expect_type(parser, "b32|u32|s32|b64|u64").bits;
    insn->flow = FLOW_MASKED;
    insn->memory.atomic = (uint8_t)kind;
    insn->memory.acquires = order == 1 || order == 3;
    insn->memory.releases = order >= 2;
    insn->memory.size = (uint8_t)(bits / 8);
    parse_output(parser, bits);
    expect_punct(parser, ',');
    insn->memory.displacement = parse_address(parser, SPACE_GLOBAL);
    for (unsigned value = 0; value < (unsigned)kind; value++)
        parse_operands(parser, bits == 64 ? "d" : "w");
}

static void wait_for_earlier_grids(warp_t *warp, const instruction_t *insn) {
    (void)insn;
    warp->may_overlap_earlier_grid &= ~warp->active;
}

static void decode_grid_dependency(parser_t *parser) {
    require_sm_90(parser);
    parser->insn->flow = FLOW_MASKED;
}

const form_t atomic_forms[] = {
    {"atom.global.?gpu|sys.*", PTXSIM_GLOBAL, run_atomic, NULL, decode_atomic},
    {"ld.relaxed.gpu|sys.global.*", PTXSIM_GLOBAL, run_atomic, NULL, decode_atomic},
    {"griddepcontrol.wait", PTXSIM_CONTROL, wait_for_earlier_grids, NULL, decode_grid_dependency},
    {"griddepcontrol.launch_dependents", PTXSIM_CONTROL, do_nothing, NULL, require_sm_90},
    {0},
};
