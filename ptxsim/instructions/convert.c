/* cvt. The conversions that inner loops use have handlers of their own; the rest go through f64. */
#include "ptxsim/instructions/lanewise.h"

#define INTEGER_TYPES "u8|s8|u16|s16|u32|s32|u64|s64"
#define ALL_TYPES INTEGER_TYPES "|f64|f32|f16|f16x2|bf16|bf16x2|e4m3x2|e5m2x2"

// clang-format off
LANEWISE(f32_from_f16, f32, u32, f16_value(A))
LANEWISE(f32_from_bf16, u32, u32, A << 16)
LANEWISE(f32_from_s32, f32, s32, (float)A)
LANEWISE(f32_from_u32, f32, u32, (float)A)
LANEWISE(f32_from_s16, f32, s16, (float)A)
LANEWISE(f32_from_u16, f32, u16, (float)A)
LANEWISE(f16_from_f32, u32, f32, f16_bits(A))
LANEWISE(bf16_from_f32, u32, f32, bf16_bits(A))
LANEWISE(f16x2_from_f32, u32, f32, f16_bits(A) << 16 | f16_bits(B))
LANEWISE(bf16x2_from_f32, u32, f32, bf16_bits(A) << 16 | bf16_bits(B))
LANEWISE(f16x2_from_e4m3, u32, u32, f16_bits(e4m3_value(A >> 8)) << 16 | f16_bits(e4m3_value(A)))
LANEWISE(f16x2_from_e5m2, u32, u32, f16_bits(e5m2_value(A >> 8)) << 16 | f16_bits(e5m2_value(A)))
// clang-format on

static bool is_integer(value_type_t type) {
    return type.kind == TYPE_SIGNED || type.kind == TYPE_UNSIGNED;
}

static bool is_fp8(value_type_t type) {
    return type.kind == TYPE_E4M3 || type.kind == TYPE_E5M2;
}

INLINE uint32_t extended_word(uint32_t value, unsigned bits, bool is_signed) {
    const unsigned spare = 32 - min_u32_of(bits, 32);
    return is_signed ? (uint32_t)((int32_t)(value << spare) >> spare) : value << spare >> spare;
}

/* The source is extended as its type says, truncated to the result's type, and extended as that
 * type says to fill the register. */
static VECTORIZED void resize_integer(warp_t *warp, const instruction_t *insn) {
    const value_type_t to = insn->number.to, from = insn->number.from;
    const warp_reg_t source = *operand(warp, insn, 1);
    warp_reg_t *result = operand(warp, insn, 0);
    EACH_LANE(lane) {
        const uint32_t whole =
            extended_word(source.lane[lane], from.bits, from.kind == TYPE_SIGNED);
        result->lane[lane] = extended_word(whole, to.bits, to.kind == TYPE_SIGNED);
    }
    if (to.bits == 64 && from.bits == 64) {
        result[1] = operand(warp, insn, 1)[1];
    } else if (is_wide(insn, 0)) {
        const uint32_t sign = (to.bits == 64 ? from.kind : to.kind) == TYPE_SIGNED ? UINT32_MAX : 0;
        EACH_LANE(lane) result[1].lane[lane] = (uint32_t)(get_s32(result, lane) >> 31) & sign;
    }
}

static __int128 integer_value(uint64_t bits, value_type_t type) {
    const uint64_t whole = extended(bits, type.bits, type.kind == TYPE_SIGNED);
    return type.kind == TYPE_SIGNED ? (__int128)(int64_t)whole : (__int128)whole;
}

static uint64_t clamped(__int128 value, value_type_t type) {
    const bool is_signed = type.kind == TYPE_SIGNED;
    const __int128 highest = ((__int128)1 << (type.bits - is_signed)) - 1;
    const __int128 lowest = is_signed ? -highest - 1 : 0;
    return (uint64_t)(value < lowest ? lowest : value > highest ? highest : value);
}

static double real_value(const instruction_t *insn, uint64_t bits) {
    const value_type_t from = insn->number.from;
    if (from.kind == TYPE_F32 && insn->number.ftz)
        return flushed(f32_value((uint32_t)bits));
    if (!is_integer(from))
        return float_value(bits, from.kind);
    const __int128 whole = integer_value(bits, from);
    const double nearest = (double)whole;
    if (insn->number.to.kind == TYPE_F64)
        return nearest;
    return f64_to_odd(nearest, (double)(whole - (__int128)nearest));
}

/* NaN becomes zero, unless either type has 64 bits: then it sets only the result's top bit. */
static uint64_t integer_from_real(double value, value_type_t to, value_type_t from) {
    if (isnan(value))
        return to.bits == 64 || from.bits == 64
                   ? extended((uint64_t)1 << (to.bits - 1), to.bits, to.kind == TYPE_SIGNED)
                   : 0;
    return clamped(
        fabs(value) < 0x1p62 ? (int64_t)value : (__int128)fmax(-0x1p65, fmin(value, 0x1p65)), to);
}

static uint64_t convert_element(const instruction_t *insn, uint64_t bits) {
    const value_type_t to = insn->number.to, from = insn->number.from;
    if (is_integer(to) && is_integer(from))
        return clamped(integer_value(bits, from), to);
    double value = real_value(insn, bits);
    if (insn->number.to_integral)
        value = round_to_integral(value, insn->number.rounding);
    if (is_integer(to))
        return integer_from_real(value, to, from);
    if (insn->number.saturates)
        value = value > 0 ? fmin(value, 1) : 0;
    if (insn->number.relu && value <= 0)
        value = 0;
    const uint64_t result =
        float_bits(value, to.kind, insn->number.rounding, insn->number.satfinite);
    if (to.kind == TYPE_F32 && insn->number.ftz)
        return f32_bits(flushed(f32_value((uint32_t)result)));
    return result;
}

static unsigned paired_bits(value_type_t type) {
    return is_fp8(type) ? 8 : 16;
}

/* A pair comes from a pair, or from two inputs of which the first is the upper. */
static uint64_t convert_pair(const instruction_t *insn, uint64_t first, uint64_t second) {
    const bool is_packed = insn->number.from.count == 2;
    const uint64_t upper =
        convert_element(insn, is_packed ? first >> paired_bits(insn->number.from) : first);
    return upper << paired_bits(insn->number.to) |
           convert_element(insn, is_packed ? first : second);
}

static void convert_any(warp_t *warp, const instruction_t *insn) {
    const value_type_t to = insn->number.to, from = insn->number.from;
    const warp_reg_t *source = operand(warp, insn, 1);
    for (unsigned lane = 0; lane < WARP_SIZE; lane++) {
        const uint64_t bits = from.bits == 64 ? get_u64(source, lane) : get_u32(source, lane);
        const uint64_t result = to.count == 2 ? convert_pair(insn, (uint32_t)bits,
                                                             get_u32(operand(warp, insn, 2), lane))
                                              : convert_element(insn, bits);
        if (is_wide(insn, 0))
            put_u64(operand(warp, insn, 0), lane, result);
        else
            put_u32(operand(warp, insn, 0), lane, (uint32_t)result);
    }
}

/* The ISA wants a rounding exactly where a value may change, and an integral one exactly where an
 * integer results. */
static void decode_rounding(parser_t *parser, value_type_t to, value_type_t from) {
    instruction_t *insn = parser->insn;
    int rounding = -1;
    if (!is_integer(from) && (is_integer(to) || to.kind == from.kind)) {
        rounding = take_modifier_choice(parser, "rni|rzi|rmi|rpi");
        insn->number.to_integral = rounding >= 0;
        if (rounding < 0 && is_integer(to))
            unsupported_instruction(parser);
    } else if (is_fp8(to) || is_fp8(from) || (to.kind == TYPE_F64 && from.bits == 64)) {
        rounding = is_integer(to) ? -1 : expect_modifier_choice(parser, "rn");
    } else if (!is_integer(to) && (is_integer(from) || to.bits < from.bits)) {
        rounding = expect_modifier_choice(parser, "rn|rz|rm|rp");
    } else if (!is_integer(to) && to.bits == from.bits) {
        rounding = take_modifier_choice(parser, "rn|rz|rm|rp");
    }
    insn->number.rounding = rounding < 0 ? ROUND_NEAREST : (uint8_t)rounding;
}

static void check_types(parser_t *parser, value_type_t to, value_type_t from) {
    const bool is_pair_of_f32 = to.count == 2 && from.kind == TYPE_F32;
    const bool is_pair_to_pair =
        to.count == 2 && from.count == 2 &&
        (is_fp8(to) ? from.kind == TYPE_F16 : to.kind == TYPE_F16 && is_fp8(from));
    if ((to.count == 2 || from.count == 2) && !is_pair_of_f32 && !is_pair_to_pair)
        unsupported_instruction(parser);
    if (is_fp8(to) || is_fp8(from))
        require_sm(parser, 89);
    if (to.kind == TYPE_BF16 || from.kind == TYPE_BF16)
        require_sm(parser, to.kind == TYPE_F32 || from.kind == TYPE_F32 ? 80 : 90);
    if (is_pair_of_f32 || parser->insn->number.relu)
        require_sm_80(parser);
    if (is_fp8(to) && !parser->insn->number.satfinite)
        unsupported_instruction(parser);
}

static unsigned width_of(value_type_t type) {
    return (unsigned)type.bits * type.count | (is_integer(type) ? OR_WIDER : 0);
}

static void decode_conversion(parser_t *parser) {
    instruction_t *insn = parser->insn;
    const value_type_t to = insn->number.to = expect_type(parser, ALL_TYPES);
    const value_type_t from = insn->number.from = expect_type(parser, ALL_TYPES);
    decode_rounding(parser, to, from);
    insn->number.ftz =
        (to.kind == TYPE_F32 || from.kind == TYPE_F32) && take_modifier(parser, "ftz");
    insn->number.saturates = take_modifier(parser, "sat");
    insn->number.relu = !is_integer(to) && to.bits <= 16 && take_modifier(parser, "relu");
    insn->number.satfinite = !is_integer(to) && to.bits <= 16 && take_modifier(parser, "satfinite");
    check_types(parser, to, from);
    if (is_integer(to) && is_integer(from) && !insn->number.saturates) {
        insn->run = resize_integer;
        insn->category = PTXSIM_MOVE;
    }
    parse_output(parser, width_of(to));
    for (unsigned input = 0; input < to.count / from.count; input++) {
        expect_punct(parser, ',');
        parse_input(parser, width_of(from));
    }
}

static void require_sm_89(parser_t *parser) {
    require_sm(parser, 89);
}

/* Machine code widens f16 with a half-precision add, and bf16 with a shift. */
const form_t convert_forms[] = {
    {"cvt.f32.f16", PTXSIM_HALF, f32_from_f16, "w=h", NULL},
    {"cvt.f32.bf16", PTXSIM_INTEGER, f32_from_bf16, "w=h", require_sm_80},
    {"cvt.rn.f32.s32", PTXSIM_CONVERT, f32_from_s32, "w=W", NULL},
    {"cvt.rn.f32.u32", PTXSIM_CONVERT, f32_from_u32, "w=W", NULL},
    {"cvt.rn.f32.s16", PTXSIM_CONVERT, f32_from_s16, "w=H", NULL},
    {"cvt.rn.f32.u16", PTXSIM_CONVERT, f32_from_u16, "w=H", NULL},
    {"cvt.rn.f16.f32", PTXSIM_CONVERT, f16_from_f32, "h=w", NULL},
    {"cvt.rn.bf16.f32", PTXSIM_CONVERT, bf16_from_f32, "h=w", require_sm_80},
    {"cvt.rn.f16x2.f32", PTXSIM_CONVERT, f16x2_from_f32, "w=ww", require_sm_80},
    {"cvt.rn.bf16x2.f32", PTXSIM_CONVERT, bf16x2_from_f32, "w=ww", require_sm_80},
    {"cvt.rn.f16x2.e4m3x2", PTXSIM_CONVERT, f16x2_from_e4m3, "w=h", require_sm_89},
    {"cvt.rn.f16x2.e5m2x2", PTXSIM_CONVERT, f16x2_from_e5m2, "w=h", require_sm_89},
    {"cvt.*", PTXSIM_CONVERT, convert_any, NULL, decode_conversion},
    {0},
};
