/* Warp-collective and control-flow instructions. Branches, exits and barriers have no handlers:
 * execute/warp.c carries them out. */
#include "ptxsim/instructions/lanewise.h"

enum { SHUFFLE_UP, SHUFFLE_DOWN, SHUFFLE_BUTTERFLY, SHUFFLE_INDEX };
enum { VOTE_ALL, VOTE_ANY, VOTE_UNIFORM, VOTE_BALLOT, VOTE_NEGATED };
enum { REDUCE_ADD, REDUCE_MIN, REDUCE_MAX, REDUCE_AND, REDUCE_OR, REDUCE_XOR };
enum { REDUCE_SIGNED = 8 };

INLINE lane_mask_t active_members(const warp_t *warp, const instruction_t *insn, unsigned lane) {
    return warp->regs[insn->members].lane[lane] & warp->active;
}

/* The operands are d, p, a, b and c. A lane that takes no part gives poison. */
static VECTORIZED void shuffle(warp_t *warp, const instruction_t *insn) {
    const warp_reg_t *values = operand(warp, insn, 2), *b = operand(warp, insn, 3),
                     *c = operand(warp, insn, 4);
    const uint32_t mode = insn->option;
    warp_reg_t results, in_range;
    EACH_LANE(lane) {
        const int32_t this_lane = (int32_t)lane, step = get_s32(b, lane) & 31;
        const int32_t segment = get_s32(c, lane) >> 8 & 31;
        const int32_t bound = (this_lane & segment) | (get_s32(c, lane) & 31 & ~segment);
        const int32_t requested_lane = mode == SHUFFLE_UP     ? this_lane - step
                                       : mode == SHUFFLE_DOWN ? this_lane + step
                                       : mode == SHUFFLE_BUTTERFLY
                                           ? this_lane ^ step
                                           : (this_lane & segment) | (step & ~segment);
        const bool is_valid =
            mode == SHUFFLE_UP ? requested_lane >= bound : requested_lane <= bound;
        const unsigned source = is_valid ? (unsigned)requested_lane : lane;
        results.lane[lane] =
            values->lane[source] | ((active_members(warp, insn, lane) >> source & 1) - 1);
        put_pred(&in_range, lane, is_valid);
    }
    merge_reg(operand(warp, insn, 0), &results, warp->active);
    merge_reg(operand(warp, insn, 1), &in_range, warp->active);
    warp->block->counters.shared_wavefronts++;
}

static void vote(warp_t *warp, const instruction_t *insn) {
    const lane_mask_t holds = lanes_where(operand(warp, insn, 1));
    const lane_mask_t votes = insn->option & VOTE_NEGATED ? ~holds : holds;
    const uint32_t mode = insn->option % VOTE_NEGATED;
    EACH_LANE_OF(lane, warp->active) {
        const lane_mask_t group = active_members(warp, insn, lane);
        const bool all = (votes & group) == group, any = votes & group;
        if (mode == VOTE_BALLOT)
            put_u32(operand(warp, insn, 0), lane, votes & group);
        else
            put_pred(operand(warp, insn, 0), lane,
                     mode == VOTE_ALL   ? all
                     : mode == VOTE_ANY ? any
                                        : all || !any);
    }
}

static uint32_t combine(uint32_t option, uint32_t a, uint32_t b) {
    const bool is_less = option & REDUCE_SIGNED ? (int32_t)a < (int32_t)b : a < b;
    const uint32_t results[] = {
        [REDUCE_ADD] = a + b,
        [REDUCE_MIN] = is_less ? a : b,
        [REDUCE_MAX] = is_less ? b : a,
        [REDUCE_AND] = a & b,
        [REDUCE_OR] = a | b,
        [REDUCE_XOR] = a ^ b,
    };
    return results[option % REDUCE_SIGNED];
}

static void reduce(warp_t *warp, const instruction_t *insn) {
    const warp_reg_t *values = operand(warp, insn, 1);
    for (lane_mask_t undone = warp->active, group; undone; undone &= ~group) {
        group = active_members(warp, insn, first_lane(undone));
        uint32_t total = values->lane[first_lane(group)];
        EACH_LANE_OF(lane, group & (group - 1)) {
            total = combine(insn->option, total, values->lane[lane]);
        }
        EACH_LANE_OF(lane, group) {
            put_u32(operand(warp, insn, 0), lane, total);
        }
    }
}

static void active_mask(warp_t *warp, const instruction_t *insn) {
    EACH_LANE_OF(lane, warp->active) {
        put_u32(operand(warp, insn, 0), lane, warp->active);
    }
}

/* The operands are the elected lane's number, and whether this is that lane. */
static void elect(warp_t *warp, const instruction_t *insn) {
    EACH_LANE_OF(lane, warp->active) {
        const unsigned leader = first_lane(active_members(warp, insn, lane));
        put_u32(operand(warp, insn, 0), lane, leader);
        put_pred(operand(warp, insn, 1), lane, lane == leader);
    }
}

static void arrive(warp_t *warp, const instruction_t *insn) {
    (void)insn;
    barrier_arrive(warp, false);
}

static void trap(warp_t *warp, const instruction_t *insn) {
    (void)insn;
    fault(warp, first_lane(warp->active), FAILURE_TRAP, "trap");
}

static void decode_members(parser_t *parser) {
    expect_punct(parser, ',');
    parser->insn->members = parse_source(parser, 32);
    parser->insn->flow = FLOW_COLLECTIVE;
}

static void decode_shuffle(parser_t *parser) {
    parser->insn->option = (uint32_t)expect_modifier_choice(parser, "up|down|bfly|idx");
    parse_second_output(parser);
    parse_operands(parser, "www");
    decode_members(parser);
}

static void decode_vote(parser_t *parser) {
    const uint32_t mode = (uint32_t)expect_modifier_choice(parser, "all|any|uni|ballot");
    parse_output(parser, expect_type(parser, mode == VOTE_BALLOT ? "b32" : "pred").bits);
    expect_punct(parser, ',');
    parser->insn->option = mode | (accept_punct(parser, '!') ? VOTE_NEGATED : 0);
    parse_input(parser, 1);
    decode_members(parser);
}

static void decode_reduction(parser_t *parser) {
    const uint32_t mode = (uint32_t)expect_modifier_choice(parser, "add|min|max|and|or|xor");
    const value_type_t type = expect_type(parser, mode < REDUCE_AND ? "u32|s32" : "b32");
    require_sm_80(parser);
    parser->insn->option = mode | (type.kind == TYPE_SIGNED ? REDUCE_SIGNED : 0);
    decode_members(parser);
}

static void decode_election(parser_t *parser) {
    require_sm_90(parser);
    parse_second_output(parser);
    decode_members(parser);
}

static void decode_collective(parser_t *parser) {
    parser->insn->flow = FLOW_COLLECTIVE;
}

static void decode_masked(parser_t *parser) {
    parser->insn->flow = FLOW_MASKED;
}

static void decode_warp_sync(parser_t *parser) {
    parser->insn->members = parse_source(parser, 32);
    parser->insn->flow = FLOW_WARP_SYNC;
}

static void decode_barrier(parser_t *parser) {
    parser->insn->flow = FLOW_BARRIER;
    if (accept_punct(parser, ','))
        parse_input(parser, 32);
    else
        add_constant(parser, 0, 32);
}

static void decode_branch(parser_t *parser) {
    const token_t *label = expect_token(parser, TOKEN_NAME, "a label");
    *APPEND(parser, parser->branches, parser->branch_count) =
        (unresolved_branch_t){label, parser->kernel->code_count - 1};
    parser->insn->flow = FLOW_BRANCH;
}

static void decode_exit(parser_t *parser) {
    parser->insn->flow = FLOW_EXIT;
}

const form_t warp_forms[] = {
    {"bra.?uni", PTXSIM_CONTROL, NULL, NULL, decode_branch},
    {"ret|exit.?uni", PTXSIM_CONTROL, NULL, NULL, decode_exit},
    {"trap", PTXSIM_CONTROL, trap, NULL, decode_masked},
    {"bar.warp.sync", PTXSIM_CONTROL, NULL, NULL, decode_warp_sync},
    {"bar|barrier.?cta.sync.?aligned", PTXSIM_CONTROL, NULL, "w", decode_barrier},
    {"bar|barrier.?cta.arrive.?aligned", PTXSIM_CONTROL, arrive, "ww", decode_collective},
    {"elect.sync", PTXSIM_INTEGER, elect, "w=", decode_election},
    {"shfl.sync.b32.*", PTXSIM_SHARED, shuffle, "w=", decode_shuffle},
    {"vote.sync.*", PTXSIM_INTEGER, vote, NULL, decode_vote},
    {"redux.sync.*", PTXSIM_CONVERT, reduce, "w=w", decode_reduction},
    {"activemask.b32", PTXSIM_MOVE, active_mask, "w=", decode_masked},
    {0},
};
