/* Integer arithmetic. Where the low bits of a result depend only on the low bits of the inputs,
 * the handler for 32 bits serves for 16. */
#include "ptxsim/instructions/lanewise.h"

/* The ISA leaves division by zero unspecified, and GPUs give all ones. */
INLINE uint64_t unsigned_quotient(uint64_t a, uint64_t b) {
    return b ? a / b : UINT64_MAX;
}

INLINE uint64_t unsigned_remainder(uint64_t a, uint64_t b) {
    return b ? a % b : UINT64_MAX;
}

INLINE int64_t signed_quotient(int64_t a, int64_t b) {
    return b == -1 ? (int64_t)(0 - (uint64_t)a) : b ? a / b : -1;
}

INLINE int64_t signed_remainder(int64_t a, int64_t b) {
    return b == -1 ? 0 : b ? a % b : -1;
}

INLINE int32_t saturated(int64_t value) {
    return value < INT32_MIN ? INT32_MIN : value > INT32_MAX ? INT32_MAX : (int32_t)value;
}

INLINE uint32_t byte_of(uint32_t word, unsigned number, bool is_signed) {
    const uint32_t sign = is_signed ? 0x80 : 0;
    return ((word >> 8 * number & 0xff) ^ sign) - sign;
}

INLINE uint32_t dot_of_bytes(uint32_t a, bool a_is_signed, uint32_t b, bool b_is_signed) {
    uint32_t sum = 0;
    for (unsigned number = 0; number < 4; number++)
        sum += byte_of(a, number, a_is_signed) * byte_of(b, number, b_is_signed);
    return sum;
}

/* Address arithmetic makes this common, and it is faster in 32-bit halves. */
static VECTORIZED void add_64(warp_t *warp, const instruction_t *insn) {
    warp_reg_t *sum = operand(warp, insn, 0);
    const warp_reg_t *a = operand(warp, insn, 1), *b = operand(warp, insn, 2);
    EACH_LANE(lane) {
        const uint32_t low = a[0].lane[lane] + b[0].lane[lane];
        sum[1].lane[lane] = a[1].lane[lane] + b[1].lane[lane] + (low < a[0].lane[lane]);
        sum[0].lane[lane] = low;
    }
}

// clang-format off
LANEWISE(add_32, u32, u32, A + B)
LANEWISE(add_saturated, s32, s32, saturated((int64_t)A + B))
LANEWISE(sub_32, u32, u32, A - B)
LANEWISE(sub_64, u64, u64, A - B)
LANEWISE(sub_saturated, s32, s32, saturated((int64_t)A - B))
LANEWISE(neg_32, u32, u32, 0 - A)
LANEWISE(neg_64, u64, u64, 0 - A)
LANEWISE(abs_16, s32, s16, A < 0 ? -A : A)
LANEWISE(abs_32, u32, u32, A >> 31 ? 0 - A : A)
LANEWISE(abs_64, u64, u64, A >> 63 ? 0 - A : A)

/* A mul has no third input, so it adds the zeros of register 0. */
LANEWISE(mul_32, u32, u32, A * B)
LANEWISE(mad_32, u32, u32, A * B + C)
LANEWISE(mad_64, u64, u64, A * B + C)
LANEWISE(mad_high_u16, u32, u16, (A * B >> 16) + C)
LANEWISE(mad_high_s16, s32, s16, (A * B >> 16) + C)
LANEWISE(mad_high_u32, u32, u32, (uint32_t)((uint64_t)A * B >> 32) + C)
LANEWISE(mad_high_s32, u32, s32, (uint32_t)((int64_t)A * B >> 32) + INPUT(u32, 3))
LANEWISE(mad_high_u64, u64, u64, (uint64_t)((unsigned __int128)A * B >> 64) + C)
LANEWISE(mad_high_s64, u64, s64, (uint64_t)((__int128)A * B >> 64) + INPUT(u64, 3))
LANEWISE(mad_wide_u16, u32, u16, A * B + INPUT(u32, 3))
LANEWISE(mad_wide_s16, u32, s16, (uint32_t)(A * B) + INPUT(u32, 3))
LANEWISE(mad_wide_u32, u64, u32, (uint64_t)A * B + INPUT(u64, 3))
LANEWISE(mad_wide_s32, u64, s32, (uint64_t)((int64_t)A * B) + INPUT(u64, 3))
LANEWISE(dp4a_uu, u32, u32, dot_of_bytes(A, false, B, false) + C)
LANEWISE(dp4a_us, u32, u32, dot_of_bytes(A, false, B, true) + C)
LANEWISE(dp4a_su, u32, u32, dot_of_bytes(A, true, B, false) + C)
LANEWISE(dp4a_ss, u32, u32, dot_of_bytes(A, true, B, true) + C)

LANEWISE(div_u16, u32, u16, (uint32_t)unsigned_quotient(A, B))
LANEWISE(div_u32, u32, u32, (uint32_t)unsigned_quotient(A, B))
LANEWISE(div_u64, u64, u64, unsigned_quotient(A, B))
LANEWISE(div_s16, u32, s16, (uint32_t)signed_quotient(A, B))
LANEWISE(div_s32, u32, s32, (uint32_t)signed_quotient(A, B))
LANEWISE(div_s64, s64, s64, signed_quotient(A, B))
LANEWISE(rem_u16, u32, u16, (uint32_t)unsigned_remainder(A, B))
LANEWISE(rem_u32, u32, u32, (uint32_t)unsigned_remainder(A, B))
LANEWISE(rem_u64, u64, u64, unsigned_remainder(A, B))
LANEWISE(rem_s16, u32, s16, (uint32_t)signed_remainder(A, B))
LANEWISE(rem_s32, u32, s32, (uint32_t)signed_remainder(A, B))
LANEWISE(rem_s64, s64, s64, signed_remainder(A, B))

LANEWISE(min_u16, u32, u16, A < B ? A : B)
LANEWISE(min_u32, u32, u32, A < B ? A : B)
LANEWISE(min_u64, u64, u64, A < B ? A : B)
LANEWISE(min_s16, s32, s16, A < B ? A : B)
LANEWISE(min_s32, s32, s32, A < B ? A : B)
LANEWISE(min_s64, s64, s64, A < B ? A : B)
LANEWISE(max_u16, u32, u16, A > B ? A : B)
LANEWISE(max_u32, u32, u32, A > B ? A : B)
LANEWISE(max_u64, u64, u64, A > B ? A : B)
LANEWISE(max_s16, s32, s16, A > B ? A : B)
LANEWISE(max_s32, s32, s32, A > B ? A : B)
LANEWISE(max_s64, s64, s64, A > B ? A : B)
// clang-format on

const form_t integer_forms[] = {
    {"add.s32|u32", PTXSIM_INTEGER, add_32, "w=ww", NULL},
    {"add.s64|u64", PTXSIM_INTEGER, add_64, "d=dd", NULL},
    {"add.s16|u16", PTXSIM_INTEGER, add_32, "h=hh", NULL},
    {"add.sat.s32", PTXSIM_INTEGER, add_saturated, "w=ww", NULL},
    {"sub.s32|u32", PTXSIM_INTEGER, sub_32, "w=ww", NULL},
    {"sub.s64|u64", PTXSIM_INTEGER, sub_64, "d=dd", NULL},
    {"sub.s16|u16", PTXSIM_INTEGER, sub_32, "h=hh", NULL},
    {"sub.sat.s32", PTXSIM_INTEGER, sub_saturated, "w=ww", NULL},
    {"mul.lo.s32|u32", PTXSIM_INTEGER, mul_32, "w=ww", NULL},
    {"mul.lo.s64|u64", PTXSIM_INTEGER, mad_64, "d=dd", NULL},
    {"mul.lo.s16|u16", PTXSIM_INTEGER, mul_32, "h=hh", NULL},
    {"mul.wide.s32", PTXSIM_INTEGER, mad_wide_s32, "d=ww", NULL},
    {"mul.wide.u32", PTXSIM_INTEGER, mad_wide_u32, "d=ww", NULL},
    {"mul.wide.s16", PTXSIM_INTEGER, mad_wide_s16, "w=hh", NULL},
    {"mul.wide.u16", PTXSIM_INTEGER, mad_wide_u16, "w=hh", NULL},
    {"mul.hi.s32", PTXSIM_INTEGER, mad_high_s32, "w=ww", NULL},
    {"mul.hi.u32", PTXSIM_INTEGER, mad_high_u32, "w=ww", NULL},
    {"mul.hi.s64", PTXSIM_INTEGER, mad_high_s64, "d=dd", NULL},
    {"mul.hi.u64", PTXSIM_INTEGER, mad_high_u64, "d=dd", NULL},
    {"mul.hi.s16", PTXSIM_INTEGER, mad_high_s16, "h=hh", NULL},
    {"mul.hi.u16", PTXSIM_INTEGER, mad_high_u16, "h=hh", NULL},
    {"mad.lo.s32|u32", PTXSIM_INTEGER, mad_32, "w=www", NULL},
    {"mad.lo.s64|u64", PTXSIM_INTEGER, mad_64, "d=ddd", NULL},
    {"mad.lo.s16|u16", PTXSIM_INTEGER, mad_32, "h=hhh", NULL},
    {"mad.wide.s32", PTXSIM_INTEGER, mad_wide_s32, "d=wwd", NULL},
    {"mad.wide.u32", PTXSIM_INTEGER, mad_wide_u32, "d=wwd", NULL},
    {"mad.wide.s16", PTXSIM_INTEGER, mad_wide_s16, "w=hhw", NULL},
    {"mad.wide.u16", PTXSIM_INTEGER, mad_wide_u16, "w=hhw", NULL},
    {"mad.hi.s32", PTXSIM_INTEGER, mad_high_s32, "w=www", NULL},
    {"mad.hi.u32", PTXSIM_INTEGER, mad_high_u32, "w=www", NULL},
    {"mad.hi.s64", PTXSIM_INTEGER, mad_high_s64, "d=ddd", NULL},
    {"mad.hi.u64", PTXSIM_INTEGER, mad_high_u64, "d=ddd", NULL},
    {"mad.hi.s16", PTXSIM_INTEGER, mad_high_s16, "h=hhh", NULL},
    {"mad.hi.u16", PTXSIM_INTEGER, mad_high_u16, "h=hhh", NULL},
    {"dp4a.s32.s32", PTXSIM_INTEGER, dp4a_ss, "w=www", NULL},
    {"dp4a.s32.u32", PTXSIM_INTEGER, dp4a_su, "w=www", NULL},
    {"dp4a.u32.s32", PTXSIM_INTEGER, dp4a_us, "w=www", NULL},
    {"dp4a.u32.u32", PTXSIM_INTEGER, dp4a_uu, "w=www", NULL},
    {"neg.s32", PTXSIM_INTEGER, neg_32, "w=w", NULL},
    {"neg.s64", PTXSIM_INTEGER, neg_64, "d=d", NULL},
    {"neg.s16", PTXSIM_INTEGER, neg_32, "h=h", NULL},
    {"abs.s32", PTXSIM_INTEGER, abs_32, "w=w", NULL},
    {"abs.s64", PTXSIM_INTEGER, abs_64, "d=d", NULL},
    {"abs.s16", PTXSIM_INTEGER, abs_16, "h=h", NULL},
    {"min.s32", PTXSIM_INTEGER, min_s32, "w=ww", NULL},
    {"min.u32", PTXSIM_INTEGER, min_u32, "w=ww", NULL},
    {"min.s64", PTXSIM_INTEGER, min_s64, "d=dd", NULL},
    {"min.u64", PTXSIM_INTEGER, min_u64, "d=dd", NULL},
    {"min.s16", PTXSIM_INTEGER, min_s16, "h=hh", NULL},
    {"min.u16", PTXSIM_INTEGER, min_u16, "h=hh", NULL},
    {"max.s32", PTXSIM_INTEGER, max_s32, "w=ww", NULL},
    {"max.u32", PTXSIM_INTEGER, max_u32, "w=ww", NULL},
    {"max.s64", PTXSIM_INTEGER, max_s64, "d=dd", NULL},
    {"max.u64", PTXSIM_INTEGER, max_u64, "d=dd", NULL},
    {"max.s16", PTXSIM_INTEGER, max_s16, "h=hh", NULL},
    {"max.u16", PTXSIM_INTEGER, max_u16, "h=hh", NULL},
    {"div.s32", PTXSIM_CONVERT, div_s32, "w=ww", NULL},
    {"div.u32", PTXSIM_CONVERT, div_u32, "w=ww", NULL},
    {"div.s64", PTXSIM_CONVERT, div_s64, "d=dd", NULL},
    {"div.u64", PTXSIM_CONVERT, div_u64, "d=dd", NULL},
    {"div.s16", PTXSIM_CONVERT, div_s16, "h=hh", NULL},
    {"div.u16", PTXSIM_CONVERT, div_u16, "h=hh", NULL},
    {"rem.s32", PTXSIM_CONVERT, rem_s32, "w=ww", NULL},
    {"rem.u32", PTXSIM_CONVERT, rem_u32, "w=ww", NULL},
    {"rem.s64", PTXSIM_CONVERT, rem_s64, "d=dd", NULL},
    {"rem.u64", PTXSIM_CONVERT, rem_u64, "d=dd", NULL},
    {"rem.s16", PTXSIM_CONVERT, rem_s16, "h=hh", NULL},
    {"rem.u16", PTXSIM_CONVERT, rem_u16, "h=hh", NULL},
    {0},
};
