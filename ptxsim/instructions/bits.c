/* Logic, shifts, bit fields and byte permutes. */
#include "ptxsim/instructions/lanewise.h"

INLINE uint32_t blend(uint32_t mask, uint32_t ones, uint32_t zeros) {
    return (mask & ones) | (~mask & zeros);
}

/* Bit 4 a + 2 b + c of the table is the result. */
INLINE uint32_t look_up_c(uint32_t table, uint32_t c) {
    return blend(c, 0 - (table >> 1 & 1), 0 - (table & 1));
}

INLINE uint32_t look_up_bits(uint32_t table, uint32_t a, uint32_t b, uint32_t c) {
    return blend(a, blend(b, look_up_c(table >> 6, c), look_up_c(table >> 4, c)),
                 blend(b, look_up_c(table >> 2, c), look_up_c(table, c)));
}

/* Each nibble of the selector picks one of eight bytes, or with its top bit that byte's sign. */
INLINE uint32_t permuted(uint32_t low, uint32_t high, uint32_t selector) {
    uint32_t out = 0;
    for (unsigned place = 0; place < 4; place++) {
        const uint32_t nibble = selector >> 4 * place;
        const uint32_t byte = (nibble & 4 ? high : low) >> 8 * (nibble & 3) & 0xff;
        out |= (nibble & 8 ? (0 - (byte >> 7)) & 0xff : byte) << 8 * place;
    }
    return out;
}

INLINE uint32_t shift_left(uint32_t value, uint32_t count) {
    return count < 32 ? value << (count & 31) : 0;
}

INLINE uint32_t shift_right(uint32_t value, uint32_t count) {
    return count < 32 ? value >> (count & 31) : 0;
}

INLINE uint32_t funnel_right(uint32_t low, uint32_t high, uint32_t count) {
    return shift_right(low, count) | shift_left(high, 32 - count);
}

INLINE uint32_t unsigned_field(uint32_t value, uint32_t start, uint32_t length) {
    return shift_right(value, start & 0xff) & ~shift_left(UINT32_MAX, length & 0xff);
}

/* A field that reaches past the top repeats the sign, as the shift does. */
INLINE int32_t signed_field(int32_t value, uint32_t start, uint32_t length) {
    const uint32_t spare = 32 - min_u32_of(length & 0xff, 32);
    const uint32_t at_top = shift_left((uint32_t)(value >> min_u32_of(start & 0xff, 31)), spare);
    return (int32_t)at_top >> min_u32_of(spare, 31);
}

INLINE uint64_t wide_field(uint64_t value, uint32_t start, uint32_t length, bool is_signed) {
    start &= 0xff;
    length = min_u32_of(length & 0xff, 64);
    const uint64_t shifted = is_signed    ? (uint64_t)((int64_t)value >> min_u32_of(start, 63))
                             : start < 64 ? value >> start
                                          : 0;
    return length ? extended(shifted, length, is_signed) : 0;
}

INLINE uint64_t inserted(uint64_t field, uint64_t base, uint32_t start, uint32_t length) {
    const uint64_t mask = low_bits(UINT64_MAX, length & 0xff) << (start & 63);
    return (start & 0xff) < 64 ? (base & ~mask) | (field << (start & 63) & mask) : base;
}

INLINE uint64_t reversed(uint64_t value) {
    value = (value & 0x5555555555555555) << 1 | (value >> 1 & 0x5555555555555555);
    value = (value & 0x3333333333333333) << 2 | (value >> 2 & 0x3333333333333333);
    value = (value & 0x0f0f0f0f0f0f0f0f) << 4 | (value >> 4 & 0x0f0f0f0f0f0f0f0f);
    return __builtin_bswap64(value);
}

INLINE uint32_t leading_zeros(uint64_t value) {
    return value ? (uint32_t)__builtin_clzll(value) : 64;
}

// clang-format off
LANEWISE(and_32, u32, u32, A & B)
LANEWISE(and_64, u64, u64, A & B)
LANEWISE(or_32, u32, u32, A | B)
LANEWISE(or_64, u64, u64, A | B)
LANEWISE(xor_32, u32, u32, A ^ B)
LANEWISE(xor_64, u64, u64, A ^ B)
LANEWISE(not_32, u32, u32, ~A)
LANEWISE(not_64, u64, u64, ~A)
LANEWISE(lop3, u32, u32, look_up_bits(option, A, B, C))
LANEWISE(prmt, u32, u32, permuted(A, B, C))

LANEWISE(shl_32, u32, u32, shift_left(A, B))
LANEWISE(shl_64, u64, u64, INPUT(u32, 2) < 64 ? A << (INPUT(u32, 2) & 63) : 0)
LANEWISE(shr_u16, u32, u16, shift_right(A, INPUT(u32, 2)))
LANEWISE(shr_u32, u32, u32, shift_right(A, B))
LANEWISE(shr_u64, u64, u64, INPUT(u32, 2) < 64 ? A >> (INPUT(u32, 2) & 63) : 0)
LANEWISE(shr_s16, s32, s16, A >> min_u32_of(INPUT(u32, 2), 31))
LANEWISE(shr_s32, s32, s32, A >> min_u32_of(INPUT(u32, 2), 31))
LANEWISE(shr_s64, s64, s64, A >> min_u32_of(INPUT(u32, 2), 63))
LANEWISE(shf_left_wrap, u32, u32, funnel_right(A, B, 32 - (C & 31)))
LANEWISE(shf_left_clamp, u32, u32, funnel_right(A, B, 32 - min_u32_of(C, 32)))
LANEWISE(shf_right_wrap, u32, u32, funnel_right(A, B, C & 31))
LANEWISE(shf_right_clamp, u32, u32, funnel_right(A, B, min_u32_of(C, 32)))

LANEWISE(bfe_u32, u32, u32, unsigned_field(A, B, C))
LANEWISE(bfe_s32, s32, u32, signed_field((int32_t)A, B, C))
LANEWISE(bfe_u64, u64, u32, wide_field(INPUT(u64, 1), B, C, false))
LANEWISE(bfe_s64, u64, u32, wide_field(INPUT(u64, 1), B, C, true))
LANEWISE(bfi_32, u32, u32, (uint32_t)inserted(A, B, C, INPUT(u32, 4)))
LANEWISE(bfi_64, u64, u64, inserted(A, B, INPUT(u32, 3), INPUT(u32, 4)))
LANEWISE(popc_32, s32, u32, __builtin_popcount(A))
LANEWISE(popc_64, s32, u64, __builtin_popcountll(A))
LANEWISE(clz_32, u32, u32, leading_zeros(A) - 32)
LANEWISE(clz_64, u32, u64, leading_zeros(A))
LANEWISE(brev_32, u32, u32, (uint32_t)(reversed(A) >> 32))
LANEWISE(brev_64, u64, u64, reversed(A))
LANEWISE(bfind_32, u32, u32, 63 - leading_zeros(A))
LANEWISE(bfind_64, u32, u64, 63 - leading_zeros(A))
LANEWISE(bfind_shift_32, u32, u32, A ? leading_zeros(A) - 32 : UINT32_MAX)
LANEWISE(bfind_shift_64, u32, u64, A ? leading_zeros(A) : UINT32_MAX)
// clang-format on

static void decode_truth_table(parser_t *parser) {
    expect_punct(parser, ',');
    parser->insn->option = (uint32_t)expect_constant(parser) & 0xff;
}

const form_t bit_forms[] = {
    {"and.b32", PTXSIM_INTEGER, and_32, "w=ww", NULL},
    {"and.b64", PTXSIM_INTEGER, and_64, "d=dd", NULL},
    {"and.b16", PTXSIM_INTEGER, and_32, "h=hh", NULL},
    {"and.pred", PTXSIM_INTEGER, and_32, "p=pp", NULL},
    {"or.b32", PTXSIM_INTEGER, or_32, "w=ww", NULL},
    {"or.b64", PTXSIM_INTEGER, or_64, "d=dd", NULL},
    {"or.b16", PTXSIM_INTEGER, or_32, "h=hh", NULL},
    {"or.pred", PTXSIM_INTEGER, or_32, "p=pp", NULL},
    {"xor.b32", PTXSIM_INTEGER, xor_32, "w=ww", NULL},
    {"xor.b64", PTXSIM_INTEGER, xor_64, "d=dd", NULL},
    {"xor.b16", PTXSIM_INTEGER, xor_32, "h=hh", NULL},
    {"xor.pred", PTXSIM_INTEGER, xor_32, "p=pp", NULL},
    {"not.b32", PTXSIM_INTEGER, not_32, "w=w", NULL},
    {"not.b64", PTXSIM_INTEGER, not_64, "d=d", NULL},
    {"not.b16", PTXSIM_INTEGER, not_32, "h=h", NULL},
    {"not.pred", PTXSIM_INTEGER, not_32, "p=p", NULL},
    {"lop3.b32", PTXSIM_INTEGER, lop3, "w=www", decode_truth_table},
    {"prmt.b32", PTXSIM_INTEGER, prmt, "w=www", NULL},
    {"shl.b32", PTXSIM_INTEGER, shl_32, "w=ww", NULL},
    {"shl.b64", PTXSIM_INTEGER, shl_64, "d=dw", NULL},
    {"shl.b16", PTXSIM_INTEGER, shl_32, "h=hw", NULL},
    {"shr.u32|b32", PTXSIM_INTEGER, shr_u32, "w=ww", NULL},
    {"shr.s32", PTXSIM_INTEGER, shr_s32, "w=ww", NULL},
    {"shr.u64|b64", PTXSIM_INTEGER, shr_u64, "d=dw", NULL},
    {"shr.s64", PTXSIM_INTEGER, shr_s64, "d=dw", NULL},
    {"shr.u16|b16", PTXSIM_INTEGER, shr_u16, "h=hw", NULL},
    {"shr.s16", PTXSIM_INTEGER, shr_s16, "h=hw", NULL},
    {"shf.l.wrap.b32", PTXSIM_INTEGER, shf_left_wrap, "w=www", NULL},
    {"shf.l.clamp.b32", PTXSIM_INTEGER, shf_left_clamp, "w=www", NULL},
    {"shf.r.wrap.b32", PTXSIM_INTEGER, shf_right_wrap, "w=www", NULL},
    {"shf.r.clamp.b32", PTXSIM_INTEGER, shf_right_clamp, "w=www", NULL},
    {"bfe.u32", PTXSIM_INTEGER, bfe_u32, "w=www", NULL},
    {"bfe.s32", PTXSIM_INTEGER, bfe_s32, "w=www", NULL},
    {"bfe.u64", PTXSIM_INTEGER, bfe_u64, "d=dww", NULL},
    {"bfe.s64", PTXSIM_INTEGER, bfe_s64, "d=dww", NULL},
    {"bfi.b32", PTXSIM_INTEGER, bfi_32, "w=wwww", NULL},
    {"bfi.b64", PTXSIM_INTEGER, bfi_64, "d=ddww", NULL},
    {"popc.b32", PTXSIM_CONVERT, popc_32, "w=w", NULL},
    {"popc.b64", PTXSIM_CONVERT, popc_64, "w=d", NULL},
    {"clz.b32", PTXSIM_CONVERT, clz_32, "w=w", NULL},
    {"clz.b64", PTXSIM_CONVERT, clz_64, "w=d", NULL},
    {"brev.b32", PTXSIM_CONVERT, brev_32, "w=w", NULL},
    {"brev.b64", PTXSIM_CONVERT, brev_64, "d=d", NULL},
    {"bfind.u32", PTXSIM_CONVERT, bfind_32, "w=w", NULL},
    {"bfind.shiftamt.u32", PTXSIM_CONVERT, bfind_shift_32, "w=w", NULL},
    {"bfind.u64", PTXSIM_CONVERT, bfind_64, "w=d", NULL},
    {"bfind.shiftamt.u64", PTXSIM_CONVERT, bfind_shift_64, "w=d", NULL},
    {0},
};
