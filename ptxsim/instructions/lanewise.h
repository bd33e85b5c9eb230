/* Typed access to a lane of a register, and handlers that apply an expression to every lane. */
#ifndef PTXSIM_INSTRUCTIONS_LANEWISE_H
#define PTXSIM_INSTRUCTIONS_LANEWISE_H

#include "ptxsim/instructions/numbers.h"
#include "ptxsim/parse/decode.h"

INLINE uint32_t get_u32(const warp_reg_t *from, unsigned lane) {
    return from->lane[lane];
}

INLINE int32_t get_s32(const warp_reg_t *from, unsigned lane) {
    return (int32_t)from->lane[lane];
}

INLINE uint32_t get_u16(const warp_reg_t *from, unsigned lane) {
    return from->lane[lane] & 0xffff;
}

INLINE int32_t get_s16(const warp_reg_t *from, unsigned lane) {
    return (int32_t)(from->lane[lane] << 16) >> 16;
}

INLINE uint64_t get_u64(const warp_reg_t *from, unsigned lane) {
    return from[0].lane[lane] | (uint64_t)from[1].lane[lane] << 32;
}

INLINE int64_t get_s64(const warp_reg_t *from, unsigned lane) {
    return (int64_t)get_u64(from, lane);
}

INLINE float get_f32(const warp_reg_t *from, unsigned lane) {
    return f32_value(from->lane[lane]);
}

INLINE double get_f64(const warp_reg_t *from, unsigned lane) {
    return f64_value(get_u64(from, lane));
}

INLINE void put_u32(warp_reg_t *to, unsigned lane, uint32_t value) {
    to->lane[lane] = value;
}

INLINE void put_s32(warp_reg_t *to, unsigned lane, int32_t value) {
    to->lane[lane] = (uint32_t)value;
}

INLINE void put_u64(warp_reg_t *to, unsigned lane, uint64_t value) {
    to[0].lane[lane] = (uint32_t)value;
    to[1].lane[lane] = (uint32_t)(value >> 32);
}

INLINE void put_s64(warp_reg_t *to, unsigned lane, int64_t value) {
    put_u64(to, lane, (uint64_t)value);
}

INLINE void put_f32(warp_reg_t *to, unsigned lane, float value) {
    to->lane[lane] = f32_result(value);
}

INLINE void put_f64(warp_reg_t *to, unsigned lane, double value) {
    put_u64(to, lane, f64_bits(value));
}

INLINE void put_pred(warp_reg_t *to, unsigned lane, bool value) {
    to->lane[lane] = value ? UINT32_MAX : 0;
}

/* Defines a handler. The expression names the inputs as A, B and C, which have the input type, or
 * as INPUT(type, number). It must be harmless for any bits, since inactive lanes run it too. */
#define LANEWISE(name, output_type, input_type, expression)                         \
    static VECTORIZED void name(warp_t *warp, const instruction_t *insn) {          \
        warp_reg_t *const regs[] = {operand(warp, insn, 0), operand(warp, insn, 1), \
                                    operand(warp, insn, 2), operand(warp, insn, 3), \
                                    operand(warp, insn, 4)};                        \
        __attribute__((unused)) const __auto_type get = get_##input_type;           \
        __attribute__((unused)) const uint32_t option = insn->option;               \
        EACH_LANE(lane) put_##output_type(regs[0], lane, expression);               \
    }
#define INPUT(type, number) get_##type(regs[number], lane)
#define A get(regs[1], lane)
#define B get(regs[2], lane)
#define C get(regs[3], lane)

INLINE uint32_t min_u32_of(uint32_t value, uint32_t limit) {
    return value < limit ? value : limit;
}

INLINE uint64_t low_bits(uint64_t value, unsigned count) {
    return count < 64 ? value & (((uint64_t)1 << count) - 1) : value;
}

/* Extends a value of 1 to 64 bits. */
INLINE uint64_t extended(uint64_t value, unsigned count, bool is_signed) {
    return is_signed ? (uint64_t)((int64_t)(value << (64 - count)) >> (64 - count))
                     : low_bits(value, count);
}

#endif
