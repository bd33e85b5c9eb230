/* The instruction-set primitives in plain vector C, four lanes wide. This file is their contract:
 * another instruction set defines the same names, and changes nothing else. */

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

/* Each index picks, by its low four bits, from the 16 bytes of `table` in which it stands. One of
 * 128 or more gives zero. */
static __attribute__((unused, noinline, const)) vu8 lookup(vu8 table, vu8 indices) {
    vu8 out = {0};
    UNROLL
    for (int i = 0; i < 16; i++)
        out[i] = table[indices[i] & 15];
    return out & (vu8)((vi8)indices >= 0);
}

INLINE vu8 splat_16_bytes(const void *bytes) {
    return AT(vu8, bytes);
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

/* The sum of each two neighbouring products, which must fit. */
INLINE vi16 multiply_pairs(vu8 a, vi8 b) {
    const vi16 even = (vi16)((vu16)a & 0xff) * ((vi16)((vu16)b << 8) >> 8);
    return even + (vi16)((vu16)a >> 8) * ((vi16)b >> 8);
}

/* Running sums of each lane's four byte products. They are held as two sums of two products, and
 * neither may pass DOT_LIMIT before it is widened. */
typedef vi16 vdot;
#define DOT_LIMIT 32767

INLINE vdot dot_add(vdot sums, vu8 a, vi8 b) {
    return sums + multiply_pairs(a, b);
}

INLINE vi32 dot_widen(vdot sums) {
    return ((vi32)((vu32)sums << 16) >> 16) + ((vi32)sums >> 16);
}

/* Within each 16 bytes, these join elements of `low` and `high` into elements twice as wide:
 * the first half of them in out[0], the rest in out[1]. */
INLINE void zip_bytes(vu8 low, vu8 high, vu16 out[2]) {
    out[0] = (vu16)__builtin_shufflevector(low, high, 0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6,
                                           22, 7, 23);
    out[1] = (vu16)__builtin_shufflevector(low, high, 8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13, 29,
                                           14, 30, 15, 31);
}

INLINE void zip_halves(vu16 low, vu16 high, vf32 out[2]) {
    out[0] = (vf32)__builtin_shufflevector(low, high, 0, 8, 1, 9, 2, 10, 3, 11);
    out[1] = (vf32)__builtin_shufflevector(low, high, 4, 12, 5, 13, 6, 14, 7, 15);
}

/* Lane i takes lane i ^ distance, for a power of two below LANES. */
INLINE vi32 swap_lanes(vi32 lanes, int distance) {
    return distance == 2 ? __builtin_shufflevector(lanes, lanes, 2, 3, 0, 1)
                         : __builtin_shufflevector(lanes, lanes, 1, 0, 3, 2);
}
