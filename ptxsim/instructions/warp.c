/* Instructions that lanes do together, and those that steer them. Branches, exits and barriers have
 * no handlers: machine/warp.c carries them out. */
#include "ptxsim/instructions/lanewise.h"

enum { SHUFFLE_UP, SHUFFLE_DOWN, SHUFFLE_BUTTERFLY, SHUFFLE_INDEX };
enum { VOTE_ALL, VOTE_ANY, VOTE_UNIFORM, VOTE_BALLOT, VOTE_NEGATED };
enum { REDUCE_ADD, REDUCE_MIN, REDUCE_MAX, REDUCE_AND, REDUCE_OR, REDUCE_XOR };
enum { REDUCE_SIGNED = 8 };

INLINE lane_mask_t team_of(const warp_t *self, const instruction_t *in, unsigned lane) {
    return self->rows[in->members].lane[lane] & self->active;
}

/* The operands are d, p, a, b and c. A lane that takes no part gives poison. */
static VECTORIZED void shuffle(warp_t *self, const instruction_t *in) {
    const row_t *values = operand(self, in, 2), *b = operand(self, in, 3),
                *c = operand(self, in, 4);
    const uint32_t mode = in->option;
    row_t results, in_range;
    EACH_LANE(lane) {
        const int32_t own = (int32_t)lane, step = get_s32(b, lane) & 31;
        const int32_t segment = get_s32(c, lane) >> 8 & 31;
        const int32_t bound = (own & segment) | (get_s32(c, lane) & 31 & ~segment);
        const int32_t wanted = mode == SHUFFLE_UP          ? own - step
                               : mode == SHUFFLE_DOWN      ? own + step
                               : mode == SHUFFLE_BUTTERFLY ? own ^ step
                                                           : (own & segment) | (step & ~segment);
        const bool is_valid = mode == SHUFFLE_UP ? wanted >= bound : wanted <= bound;
        const unsigned source = is_valid ? (unsigned)wanted : lane;
        results.lane[lane] = values->lane[source] | ((team_of(self, in, lane) >> source & 1) - 1);
        put_pred(&in_range, lane, is_valid);
    }
    merge_row(operand(self, in, 0), &results, self->active);
    merge_row(operand(self, in, 1), &in_range, self->active);
    self->block->counters.shared_wavefronts++;
}

static void vote(warp_t *self, const instruction_t *in) {
    const lane_mask_t holds = lanes_where(operand(self, in, 1));
    const lane_mask_t ayes = in->option & VOTE_NEGATED ? ~holds : holds;
    const uint32_t mode = in->option % VOTE_NEGATED;
    EACH_LANE_OF(lane, self->active) {
        const lane_mask_t team = team_of(self, in, lane);
        const bool all = (ayes & team) == team, any = ayes & team;
        if (mode == VOTE_BALLOT)
            put_u32(operand(self, in, 0), lane, ayes & team);
        else
            put_pred(operand(self, in, 0), lane,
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

static void reduce(warp_t *self, const instruction_t *in) {
    const row_t *values = operand(self, in, 1);
    for (lane_mask_t undone = self->active, team; undone; undone &= ~team) {
        team = team_of(self, in, first_lane(undone));
        uint32_t total = values->lane[first_lane(team)];
        EACH_LANE_OF(lane, team & (team - 1)) {
            total = combine(in->option, total, values->lane[lane]);
        }
        EACH_LANE_OF(lane, team) {
            put_u32(operand(self, in, 0), lane, total);
        }
    }
}

static void active_mask(warp_t *self, const instruction_t *in) {
    EACH_LANE_OF(lane, self->active) {
        put_u32(operand(self, in, 0), lane, self->active);
    }
}

static void trap(warp_t *self, const instruction_t *in) {
    (void)in;
    fault(self, first_lane(self->active), FAILURE_TRAP, "trap");
}

static void decode_members(parser_t *self) {
    expect_mark(self, ',');
    self->in->members = parse_source(self, 32);
    self->in->flow = FLOW_COLLECTIVE;
}

static void decode_shuffle(parser_t *self) {
    self->in->option = (uint32_t)expect_choice(self, "up|down|bfly|idx");
    parse_second_output(self);
    parse_operands(self, "www");
    decode_members(self);
}

static void decode_vote(parser_t *self) {
    const uint32_t mode = (uint32_t)expect_choice(self, "all|any|uni|ballot");
    parse_output(self, expect_type(self, mode == VOTE_BALLOT ? "b32" : "pred").bits);
    expect_mark(self, ',');
    self->in->option = mode | (accept_mark(self, '!') ? VOTE_NEGATED : 0);
    parse_input(self, 1);
    decode_members(self);
}

static void decode_reduction(parser_t *self) {
    const uint32_t mode = (uint32_t)expect_choice(self, "add|min|max|and|or|xor");
    const value_type_t type = expect_type(self, mode < REDUCE_AND ? "u32|s32" : "b32");
    need_sm_80(self);
    self->in->option = mode | (type.kind == TYPE_SIGNED ? REDUCE_SIGNED : 0);
    decode_members(self);
}

static void decode_masked(parser_t *self) {
    self->in->flow = FLOW_MASKED;
}

static void decode_warp_sync(parser_t *self) {
    self->in->members = parse_source(self, 32);
    self->in->flow = FLOW_WARP_SYNC;
}

static void decode_barrier(parser_t *self) {
    self->in->flow = FLOW_BARRIER;
    if (accept_mark(self, ','))
        parse_input(self, 32);
    else
        add_constant(self, 0, 32);
}

static void decode_branch(parser_t *self) {
    const token_t *label = expect_token(self, TOKEN_NAME, "a label");
    *APPEND(self, self->branches, self->branch_count) =
        (open_branch_t){label, self->kernel->code_count - 1};
    self->in->flow = FLOW_BRANCH;
}

static void decode_exit(parser_t *self) {
    self->in->flow = FLOW_EXIT;
}

const form_t warp_forms[] = {
    {"bra.?uni", PTXSIM_CONTROL, NULL, NULL, decode_branch},
    {"ret|exit.?uni", PTXSIM_CONTROL, NULL, NULL, decode_exit},
    {"trap", PTXSIM_CONTROL, trap, NULL, decode_masked},
    {"bar.warp.sync", PTXSIM_CONTROL, NULL, NULL, decode_warp_sync},
    {"bar|barrier.?cta.sync.?aligned", PTXSIM_CONTROL, NULL, "w", decode_barrier},
    {"shfl.sync.b32.*", PTXSIM_SHARED, shuffle, "w=", decode_shuffle},
    {"vote.sync.*", PTXSIM_INTEGER, vote, NULL, decode_vote},
    {"redux.sync.*", PTXSIM_CONVERT, reduce, "w=w", decode_reduction},
    {"activemask.b32", PTXSIM_MOVE, active_mask, "w=", decode_masked},
    {0},
};
