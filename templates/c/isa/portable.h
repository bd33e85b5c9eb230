/* The instruction-set primitives in plain vector C, four lanes wide. This file is their contract:
 * another instruction set defines the same names. One with a dot product defines what
 * microkernel/int8_dot.h or int8_mmla.h needs instead of widen_pairs(). One whose dot product is
 * signed needs no abs_bytes(). */

/* Hides a vector's history from the optimizer. Without it, unrolled integer sums are reassociated
 * into trees that need more registers than exist. */
#if defined(__SSE2__)
#define VALUE_BARRIER(vector) __asm__("" : "+x"(vector))
#elif defined(__ARM_NEON)
#define VALUE_BARRIER(vector) __asm__("" : "+w"(vector))
#else
#define VALUE_BARRIER(vector) (void)(vector)
#endif

/* May round once or twice. */
INLINE vf32 multiply_add(vf32 a, vf32 b, vf32 sum) {
    return a * b + sum;
}

INLINE vf32 from_f16(lane_halves halves) {
    const vi32 wide = __builtin_convertvector(halves, vi32), magnitude = wide & 0x7fff;
    const vi32 exponent_gap = splat_int((127 - 15) << 23);
    const vi32 normal = (magnitude << 13) + exponent_gap + ((magnitude >= 0x7c00) & exponent_gap);
    const vi32 subnormal = (vi32)(to_floats(magnitude) * 0x1p-24f);
    return (vf32)(select_ints(magnitude < 0x400, subnormal, normal) |
                  (vi32)((vu32)(wide ^ magnitude) << 16));
}

/* Like pshufb or tbl. An index below 16 picks from its own 16-byte chunk of `table`, and one of 128
 * or more gives zero. Those between use their low four bits if SHUFFLE_WRAPS, and else give zero.
 */
#define SHUFFLE_WRAPS 1
static __attribute__((unused, noinline, const)) vu8 shuffle_bytes(vu8 table, vu8 indices) {
    vu8 out = {0};
    UNROLL
    for (int i = 0; i < 16; i++)
        out[i] = table[indices[i] & 15];
    return out & (vu8)((vi8)indices >= 0);
}

/* Like vpermilps. `four_floats` comes from splat_16_bytes(). A position is its low two bits. */
INLINE vf32 pick_from_four(vf32 four_floats, vi32 positions) {
    const vi32 four = (vi32)four_floats, odd = (positions & 1) != 0;
    return (vf32)select_ints((positions & 2) != 0,
                             select_ints(odd, splat_int(four[3]), splat_int(four[2])),
                             select_ints(odd, splat_int(four[1]), splat_int(four[0])));
}

/* Like psignb: negates where the sign is negative, and gives zero where it is zero. */
INLINE vi8 apply_sign(vi8 values, vi8 signs) {
    const vu8 negative = (vu8)(signs < 0);
    return (vi8)(((vu8)values ^ negative) - negative) & (signs != 0);
}

INLINE vu8 abs_bytes(vi8 values) {
    return (vu8)apply_sign(values, values);
}

/* Like pmaddubsw: the sum of each two neighbouring products, which must fit 16 bits. */
INLINE vi16 multiply_pairs(vu8 a, vi8 b) {
    const vi16 even = (vi16)((vu16)a & 0xff) * ((vi16)((vu16)b << 8) >> 8);
    return even + (vi16)((vu16)a >> 8) * ((vi16)b >> 8);
}

/* Like pmaddwd by ones: the sum of each lane's two 16-bit halves. */
INLINE vi32 widen_pairs(vi16 halves) {
    return ((vi32)((vu32)halves << 16) >> 16) + ((vi32)halves >> 16);
}
