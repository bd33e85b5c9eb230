/* The instruction-set primitives in plain vector C, four lanes wide. This file is their contract:
 * another instruction set defines the same names. One with a dot product defines what loops/wide.h
 * or loops/matrices.h asks for in place of add_halves(), and only an unsigned product needs
 * byte_magnitudes(). */

/* Hides a vector's history from the optimizer. Without it, unrolled integer sums are reassociated
 * into trees that need more registers than exist. */
#if defined(__SSE2__)
#define PIN(vector) __asm__("" : "+x"(vector))
#elif defined(__ARM_NEON)
#define PIN(vector) __asm__("" : "+w"(vector))
#else
#define PIN(vector) (void)(vector)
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

/* An index below 16 picks from the 16 bytes of `table` in which it stands, and one of 128 or more
 * gives zero. Those between pick by their low four bits if LOOKUP_WRAPS, and else give zero. */
#define LOOKUP_WRAPS 1
static __attribute__((unused, noinline, const)) vu8 lookup(vu8 table, vu8 indices) {
    vu8 out = {0};
    UNROLL
    for (int i = 0; i < 16; i++)
        out[i] = table[indices[i] & 15];
    return out & (vu8)((vi8)indices >= 0);
}

/* `four_floats` comes from splat_16_bytes. Only the low two bits of a position count. */
INLINE vf32 pick_from_four(vf32 four_floats, vi32 positions) {
    const vi32 four = (vi32)four_floats, odd = (positions & 1) != 0;
    return (vf32)select_ints((positions & 2) != 0,
                             select_ints(odd, splat_int(four[3]), splat_int(four[2])),
                             select_ints(odd, splat_int(four[1]), splat_int(four[0])));
}

/* Negates where the sign is negative, and gives zero where it is zero. */
INLINE vi8 times_sign(vi8 values, vi8 signs) {
    const vu8 negative = (vu8)(signs < 0);
    return (vi8)(((vu8)values ^ negative) - negative) & (signs != 0);
}

INLINE vu8 byte_magnitudes(vi8 values) {
    return (vu8)times_sign(values, values);
}

/* The sum of each two neighbouring products, which must fit. */
INLINE vi16 multiply_pairs(vu8 a, vi8 b) {
    const vi16 even = (vi16)((vu16)a & 0xff) * ((vi16)((vu16)b << 8) >> 8);
    return even + (vi16)((vu16)a >> 8) * ((vi16)b >> 8);
}

/* The sum of each lane's two halves. */
INLINE vi32 add_halves(vi16 halves) {
    return ((vi32)((vu32)halves << 16) >> 16) + ((vi32)halves >> 16);
}
