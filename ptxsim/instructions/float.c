/* f32 and f64 arithmetic. Approximate instructions give the host's more accurate answer. */
#include "ptxsim/instructions/lanewise.h"

// clang-format off
LANEWISE(add_f32, f32, f32, A + B)
LANEWISE(sub_f32, f32, f32, A - B)
LANEWISE(mul_f32, f32, f32, A * B)
LANEWISE(fma_f32, f32, f32, fmaf(A, B, C))
LANEWISE(div_f32, f32, f32, A / B)
LANEWISE(rcp_f32, f32, f32, 1 / A)
LANEWISE(sqrt_f32, f32, f32, sqrtf(A))
LANEWISE(neg_f32, f32, f32, -A)
LANEWISE(abs_f32, f32, f32, fabsf(A))
LANEWISE(min_f32, f32, f32, ptx_min(A, B))
LANEWISE(max_f32, f32, f32, ptx_max(A, B))
LANEWISE(copysign_f32, u32, f32, f32_bits(copysignf(B, A)))

LANEWISE(add_f64, f64, f64, A + B)
LANEWISE(sub_f64, f64, f64, A - B)
LANEWISE(mul_f64, f64, f64, A * B)
LANEWISE(fma_f64, f64, f64, fma(A, B, C))
LANEWISE(div_f64, f64, f64, A / B)
LANEWISE(rcp_f64, f64, f64, 1 / A)
LANEWISE(sqrt_f64, f64, f64, sqrt(A))
LANEWISE(neg_f64, f64, f64, -A)
LANEWISE(abs_f64, f64, f64, fabs(A))
LANEWISE(min_f64, f64, f64, fmin(A, B))
LANEWISE(max_f64, f64, f64, fmax(A, B))
LANEWISE(copysign_f64, f64, f64, copysign(B, A))
// clang-format on

/* The rest are f32 with modifiers, or are rare. They are worked out in f64, and rounded once. */
#define OPERATIONS "fma|mad|add|sub|mul|div|min|max|rcp|sqrt|neg|abs|rsqrt|ex2|lg2|sin|cos|tanh"
typedef enum {
    FMA,
    MAD,
    ADD,
    SUB,
    MUL,
    DIV,
    MIN,
    MAX,
    RCP,
    SQRT,
    NEG,
    ABS,
    RSQRT,
    EX2,
    LG2,
    SIN,
    COS,
    TANH
} operation_t;

/* Terms that cancel give -0 when rounding down. */
static double sum_for(double a, double b, rounding_mode_t mode) {
    return mode == ROUND_DOWN ? -f64_sum_to_odd(-a, -b) : f64_sum_to_odd(a, b);
}

static double apply(operation_t operation, double a, double b, double c, rounding_mode_t mode) {
    static double (*const functions[])(double) = {
        [SQRT] = sqrt, [ABS] = fabs, [EX2] = exp2,  [LG2] = log2,
        [SIN] = sin,   [COS] = cos,  [TANH] = tanh,
    };
    switch (operation) {
    case FMA:
    case MAD:
        return sum_for(a * b, c, mode);
    case ADD:
        return sum_for(a, b, mode);
    case SUB:
        return sum_for(a, -b, mode);
    case MUL:
        return a * b;
    case DIV:
        return a / b;
    case MIN:
        return ptx_min((float)a, (float)b);
    case MAX:
        return ptx_max((float)a, (float)b);
    case RCP:
        return 1 / a;
    case NEG:
        return -a;
    case RSQRT:
        return 1 / sqrt(a);
    default:
        return functions[operation](a);
    }
}

static void general_f32(warp_t *warp, const instruction_t *insn) {
    for (unsigned lane = 0; lane < WARP_SIZE; lane++) {
        float inputs[3];
        for (unsigned number = 0; number < 3; number++) {
            const float value = get_f32(operand(warp, insn, 1 + number), lane);
            inputs[number] = insn->number.ftz ? flushed(value) : value;
        }
        double exact =
            apply(insn->number.operation, inputs[0], inputs[1], inputs[2], insn->number.rounding);
        if (insn->number.keeps_nan && (isnan(inputs[0]) || isnan(inputs[1])))
            exact = NAN;
        if (insn->number.saturates)
            exact = exact > 0 ? fmin(exact, 1) : 0;
        const float result =
            f32_value((uint32_t)float_bits(exact, TYPE_F32, insn->number.rounding, false));
        put_f32(operand(warp, insn, 0), lane, insn->number.ftz ? flushed(result) : result);
    }
}

static void decode_general(parser_t *parser) {
    instruction_t *insn = parser->insn;
    const operation_t operation = (operation_t)opcode_choice(parser, OPERATIONS);
    const bool divides = operation == DIV || operation == RCP || operation == SQRT;
    const int rounding =
        operation <= MUL || divides ? take_modifier_choice(parser, "rn|rz|rm|rp") : -1;
    if (rounding < 0 && operation <= MAD)
        unsupported_instruction(parser);
    if (operation >= RSQRT || (rounding < 0 && divides))
        expect_modifier_choice(parser, operation == DIV ? "approx|full" : "approx");
    insn->number.operation = (uint8_t)operation;
    insn->number.rounding = rounding < 0 ? ROUND_NEAREST : (uint8_t)rounding;
    insn->number.ftz = take_modifier(parser, "ftz");
    insn->number.saturates = operation <= MUL && take_modifier(parser, "sat");
    insn->number.keeps_nan = (operation == MIN || operation == MAX) && take_modifier(parser, "NaN");
    if (insn->number.keeps_nan)
        require_sm_80(parser);
}

const form_t float_forms[] = {
    {"fma|mad.rn.f32", PTXSIM_FLOAT, fma_f32, "w=www", NULL},
    {"add.?rn.f32", PTXSIM_FLOAT, add_f32, "w=ww", NULL},
    {"sub.?rn.f32", PTXSIM_FLOAT, sub_f32, "w=ww", NULL},
    {"mul.?rn.f32", PTXSIM_FLOAT, mul_f32, "w=ww", NULL},
    {"neg.f32", PTXSIM_MOVE, neg_f32, "w=w", NULL},
    {"abs.f32", PTXSIM_MOVE, abs_f32, "w=w", NULL},
    {"min.f32", PTXSIM_FLOAT, min_f32, "w=ww", NULL},
    {"max.f32", PTXSIM_FLOAT, max_f32, "w=ww", NULL},
    {"copysign.f32", PTXSIM_INTEGER, copysign_f32, "w=ww", NULL},
    {"div.rn|full|approx.f32", PTXSIM_CONVERT, div_f32, "w=ww", NULL},
    {"rcp.rn|approx.f32", PTXSIM_CONVERT, rcp_f32, "w=w", NULL},
    {"sqrt.rn|approx.f32", PTXSIM_CONVERT, sqrt_f32, "w=w", NULL},
    {"fma|mad.f32.*", PTXSIM_FLOAT, general_f32, "w=www", decode_general},
    {"add|sub|mul|min|max.f32.*", PTXSIM_FLOAT, general_f32, "w=ww", decode_general},
    {"neg|abs.f32.*", PTXSIM_FLOAT, general_f32, "w=w", decode_general},
    {"div.f32.*", PTXSIM_CONVERT, general_f32, "w=ww", decode_general},
    {"rcp|sqrt|rsqrt|ex2|lg2|sin|cos|tanh.f32.*", PTXSIM_CONVERT, general_f32, "w=w",
     decode_general},
    {"fma|mad.rn.f64", PTXSIM_CONVERT, fma_f64, "d=ddd", NULL},
    {"add.?rn.f64", PTXSIM_CONVERT, add_f64, "d=dd", NULL},
    {"sub.?rn.f64", PTXSIM_CONVERT, sub_f64, "d=dd", NULL},
    {"mul.?rn.f64", PTXSIM_CONVERT, mul_f64, "d=dd", NULL},
    {"div.rn.f64", PTXSIM_CONVERT, div_f64, "d=dd", NULL},
    {"rcp.rn.f64", PTXSIM_CONVERT, rcp_f64, "d=d", NULL},
    {"sqrt.rn.f64", PTXSIM_CONVERT, sqrt_f64, "d=d", NULL},
    {"neg.f64", PTXSIM_MOVE, neg_f64, "d=d", NULL},
    {"abs.f64", PTXSIM_MOVE, abs_f64, "d=d", NULL},
    {"min.f64", PTXSIM_CONVERT, min_f64, "d=dd", NULL},
    {"max.f64", PTXSIM_CONVERT, max_f64, "d=dd", NULL},
    {"copysign.f64", PTXSIM_INTEGER, copysign_f64, "d=dd", NULL},
    {0},
};
