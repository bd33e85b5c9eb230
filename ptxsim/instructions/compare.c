/* Comparisons, and selection by their results. */
#include "ptxsim/instructions/lanewise.h"

/* Two values stand in exactly one of these relations, and a condition is a set of them. */
enum { LESS = 1, EQUAL = 2, GREATER = 4, UNORDERED = 8 };
#define RELATION(a, b) ((a) < (b) ? LESS : (a) == (b) ? EQUAL : (a) > (b) ? GREATER : UNORDERED)
#define CONDITIONS "lt|eq|le|gt|ne|ge|num|nan|ltu|equ|leu|gtu|neu|geu" /* the sets 1 to 14 */
#define UNSIGNED_CONDITIONS "lo|eq|ls|hi|ne|hs"

INLINE float get_f16(const warp_reg_t *from, unsigned lane) {
    return f16_value(from->lane[lane]);
}

INLINE float get_bf16(const warp_reg_t *from, unsigned lane) {
    return bf16_value(from->lane[lane]);
}

INLINE float get_flushed(const warp_reg_t *from, unsigned lane) {
    return flushed(get_f32(from, lane));
}

/* The operands are p, q, a, b and c: p = (a ? b) op c, and q likewise with the opposite result. x |
 * y is computed as (x & y) ^ (x ^ y). */
INLINE void set_predicates(warp_t *warp, const instruction_t *insn, const warp_reg_t *relations) {
    warp_reg_t *first = operand(warp, insn, 0), *second = operand(warp, insn, 1);
    const warp_reg_t *combined_with = operand(warp, insn, 4);
    const uint32_t condition = insn->compare.relations, flip = 0U - insn->compare.negated;
    const uint32_t use_and = 0U - insn->compare.use_and, use_xor = 0U - insn->compare.use_xor;
    EACH_LANE(lane) {
        const uint32_t holds = relations->lane[lane] & condition ? UINT32_MAX : 0;
        const uint32_t c = combined_with->lane[lane] ^ flip;
        first->lane[lane] = (holds & c & use_and) ^ ((holds ^ c) & use_xor);
        second->lane[lane] = (~holds & c & use_and) ^ ((~holds ^ c) & use_xor);
    }
}

#define COMPARISON(type)                                                                           \
    static VECTORIZED void compare_##type(warp_t *warp, const instruction_t *insn) {               \
        const warp_reg_t *a = operand(warp, insn, 2), *b = operand(warp, insn, 3);                 \
        warp_reg_t relations;                                                                      \
        EACH_LANE(lane) relations.lane[lane] = RELATION(get_##type(a, lane), get_##type(b, lane)); \
        set_predicates(warp, insn, &relations);                                                    \
    }

enum { FINITE, INFINITE, NUMBER, NOT_A_NUMBER, NORMAL, SUBNORMAL };

/* The ISA counts zero as normal. */
INLINE bool has_property(double value, double min_normal, uint32_t property) {
    const bool is_subnormal = value != 0 && fabs(value) < min_normal;
    const bool holds_for[] = {
        [FINITE] = isfinite(value),
        [INFINITE] = isinf(value),
        [NUMBER] = !isnan(value),
        [NOT_A_NUMBER] = isnan(value),
        [NORMAL] = isfinite(value) && !is_subnormal,
        [SUBNORMAL] = is_subnormal,
    };
    return holds_for[property];
}

// clang-format off
COMPARISON(u16)
COMPARISON(s16)
COMPARISON(u32)
COMPARISON(s32)
COMPARISON(u64)
COMPARISON(s64)
COMPARISON(f16)
COMPARISON(bf16)
COMPARISON(f32)
COMPARISON(flushed)
COMPARISON(f64)
LANEWISE(selp_32, u32, u32, (A & C) | (B & ~C))
LANEWISE(selp_64, u64, u64, INPUT(u32, 3) ? A : B)
LANEWISE(testp_f32, pred, f32, has_property(A, 0x1p-126, option))
LANEWISE(testp_f64, pred, f64, has_property(A, 0x1p-1022, option))
// clang-format on

static int expect_relations(parser_t *parser, value_type_t type) {
    const bool is_integer = type.kind == TYPE_SIGNED || type.kind == TYPE_UNSIGNED;
    int place = type.kind == TYPE_UNSIGNED ? take_modifier_choice(parser, UNSIGNED_CONDITIONS) : -1;
    if (place < 0)
        place = expect_modifier_choice(parser, CONDITIONS);
    if (is_integer && place + 1 > (GREATER | EQUAL))
        unsupported_instruction(parser);
    return place + 1;
}

static handler_t *comparison_of(parser_t *parser, value_type_t type) {
    switch (type.kind) {
    case TYPE_UNSIGNED:
        return type.bits == 16 ? compare_u16 : type.bits == 32 ? compare_u32 : compare_u64;
    case TYPE_SIGNED:
        return type.bits == 16 ? compare_s16 : type.bits == 32 ? compare_s32 : compare_s64;
    case TYPE_F16:
        return compare_f16;
    case TYPE_BF16:
        require_sm_90(parser);
        return compare_bf16;
    case TYPE_F32:
        return take_modifier(parser, "ftz") ? compare_flushed : compare_f32;
    default:
        return compare_f64;
    }
}

/* `set` gives all ones or zero, which is also how a predicate is stored here. */
static void decode_comparison(parser_t *parser) {
    enum { NONE = -1, AND, OR, XOR };
    instruction_t *insn = parser->insn;
    const value_type_t type =
        expect_type(parser, "b16|u16|s16|b32|u32|s32|b64|u64|s64|f16|bf16|f32|f64");
    const int logic = take_modifier_choice(parser, "and|or|xor");
    insn->run = comparison_of(parser, type);
    insn->compare.relations = (uint8_t)expect_relations(parser, type);
    insn->compare.use_and = logic != XOR;
    insn->compare.use_xor = logic == OR || logic == XOR;
    parse_second_output(parser);
    for (unsigned input = 0; input < 2; input++) {
        expect_punct(parser, ',');
        parse_input(parser, type.bits);
    }
    if (logic == NONE) {
        add_constant(parser, UINT32_MAX, 1);
    } else {
        expect_punct(parser, ',');
        insn->compare.negated = accept_punct(parser, '!');
        parse_input(parser, 1);
    }
}

static void decode_property(parser_t *parser) {
    parser->insn->option = (uint32_t)expect_modifier_choice(
        parser, "finite|infinite|number|notanumber|normal|subnormal");
}

const form_t compare_forms[] = {
    {"setp.*", PTXSIM_INTEGER, NULL, "p=", decode_comparison},
    {"set.u32|s32.*", PTXSIM_INTEGER, NULL, "w=", decode_comparison},
    {"selp.b32|u32|s32|f32", PTXSIM_INTEGER, selp_32, "w=wwp", NULL},
    {"selp.b64|u64|s64|f64", PTXSIM_INTEGER, selp_64, "d=ddp", NULL},
    {"selp.b16|u16|s16", PTXSIM_INTEGER, selp_32, "h=hhp", NULL},
    {"testp.f32.*", PTXSIM_INTEGER, testp_f32, "p=w", decode_property},
    {"testp.f64.*", PTXSIM_INTEGER, testp_f64, "p=d", decode_property},
    {0},
};
