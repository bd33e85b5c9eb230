/* f16 and bf16 arithmetic, with subnormals. A single value is worked as a pair whose upper half
 * does not matter. f32 has over twice their bits, so a sum or product may be rounded to it on the
 * way; a fused multiply-add may not, and is rounded to odd. */
#include "ptxsim/instructions/lanewise.h"
#include "ptxsim/instructions/packed.h"

/* A product of two f16 is exact in f32. */
INLINE float fused_f16(float a, float b, float c) {
    return f32_sum_to_odd(a * b, c);
}

/* A product of two bf16 may be outside f32's range. */
INLINE float fused_bf16(float a, float b, float c) {
    const double sum = f64_sum_to_odd((double)a * b, c);
    const float nearest = (float)sum;
    return f32_to_odd(nearest, sum > nearest, sum < nearest);
}

/* Defines a handler. The expression names the inputs as a[i], b[i] and c[i]. */
#define PAIRWISE(name, kind, input_count, expression)                                     \
    static VECTORIZED void name(warp_t *warp, const instruction_t *insn) {                \
        float a[HALVES_PER_REG], b[HALVES_PER_REG], c[HALVES_PER_REG];                    \
        for (unsigned input = 0; input < (input_count); input++)                          \
            widen_reg(operand(warp, insn, 1 + input), kind, (float *[]){a, b, c}[input]); \
        for (unsigned i = 0; i < HALVES_PER_REG; i++)                                     \
            a[i] = (expression);                                                          \
        narrow_reg(a, kind, operand(warp, insn, 0));                                      \
    }

// clang-format off
PAIRWISE(add_f16, TYPE_F16, 2, a[i] + b[i])
PAIRWISE(sub_f16, TYPE_F16, 2, a[i] - b[i])
PAIRWISE(mul_f16, TYPE_F16, 2, a[i] * b[i])
PAIRWISE(fma_f16, TYPE_F16, 3, fused_f16(a[i], b[i], c[i]))
PAIRWISE(min_f16, TYPE_F16, 2, ptx_min(a[i], b[i]))
PAIRWISE(max_f16, TYPE_F16, 2, ptx_max(a[i], b[i]))
PAIRWISE(add_bf16, TYPE_BF16, 2, a[i] + b[i])
PAIRWISE(sub_bf16, TYPE_BF16, 2, a[i] - b[i])
PAIRWISE(mul_bf16, TYPE_BF16, 2, a[i] * b[i])
PAIRWISE(fma_bf16, TYPE_BF16, 3, fused_bf16(a[i], b[i], c[i]))
PAIRWISE(min_bf16, TYPE_BF16, 2, ptx_min(a[i], b[i]))
PAIRWISE(max_bf16, TYPE_BF16, 2, ptx_max(a[i], b[i]))
LANEWISE(neg_halves, u32, u32, A ^ 0x80008000)
LANEWISE(abs_halves, u32, u32, A & 0x7fff7fff)
// clang-format on

const form_t half_forms[] = {
    {"fma.rn.f16x2", PTXSIM_HALF, fma_f16, "w=www", NULL},
    {"fma.rn.f16", PTXSIM_HALF, fma_f16, "h=hhh", NULL},
    {"add.?rn.f16x2", PTXSIM_HALF, add_f16, "w=ww", NULL},
    {"add.?rn.f16", PTXSIM_HALF, add_f16, "h=hh", NULL},
    {"sub.?rn.f16x2", PTXSIM_HALF, sub_f16, "w=ww", NULL},
    {"sub.?rn.f16", PTXSIM_HALF, sub_f16, "h=hh", NULL},
    {"mul.?rn.f16x2", PTXSIM_HALF, mul_f16, "w=ww", NULL},
    {"mul.?rn.f16", PTXSIM_HALF, mul_f16, "h=hh", NULL},
    {"min.f16x2", PTXSIM_HALF, min_f16, "w=ww", require_sm_80},
    {"min.f16", PTXSIM_HALF, min_f16, "h=hh", require_sm_80},
    {"max.f16x2", PTXSIM_HALF, max_f16, "w=ww", require_sm_80},
    {"max.f16", PTXSIM_HALF, max_f16, "h=hh", require_sm_80},
    {"neg.f16x2", PTXSIM_HALF, neg_halves, "w=w", NULL},
    {"neg.f16", PTXSIM_HALF, neg_halves, "h=h", NULL},
    {"abs.f16x2", PTXSIM_HALF, abs_halves, "w=w", NULL},
    {"abs.f16", PTXSIM_HALF, abs_halves, "h=h", NULL},
    {"fma.rn.bf16x2", PTXSIM_HALF, fma_bf16, "w=www", require_sm_80},
    {"fma.rn.bf16", PTXSIM_HALF, fma_bf16, "h=hhh", require_sm_80},
    {"add.?rn.bf16x2", PTXSIM_HALF, add_bf16, "w=ww", require_sm_90},
    {"add.?rn.bf16", PTXSIM_HALF, add_bf16, "h=hh", require_sm_90},
    {"sub.?rn.bf16x2", PTXSIM_HALF, sub_bf16, "w=ww", require_sm_90},
    {"sub.?rn.bf16", PTXSIM_HALF, sub_bf16, "h=hh", require_sm_90},
    {"mul.?rn.bf16x2", PTXSIM_HALF, mul_bf16, "w=ww", require_sm_90},
    {"mul.?rn.bf16", PTXSIM_HALF, mul_bf16, "h=hh", require_sm_90},
    {"min.bf16x2", PTXSIM_HALF, min_bf16, "w=ww", require_sm_80},
    {"min.bf16", PTXSIM_HALF, min_bf16, "h=hh", require_sm_80},
    {"max.bf16x2", PTXSIM_HALF, max_bf16, "w=ww", require_sm_80},
    {"max.bf16", PTXSIM_HALF, max_bf16, "h=hh", require_sm_80},
    {"neg.bf16x2", PTXSIM_HALF, neg_halves, "w=w", require_sm_80},
    {"neg.bf16", PTXSIM_HALF, neg_halves, "h=h", require_sm_80},
    {"abs.bf16x2", PTXSIM_HALF, abs_halves, "w=w", require_sm_80},
    {"abs.bf16", PTXSIM_HALF, abs_halves, "h=h", require_sm_80},
    {0},
};
