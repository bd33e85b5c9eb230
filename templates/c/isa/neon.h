/* NEON with dot products. isa/portable.h says what each primitive means. Compilers agree only on
 * arm_neon.h, and kernels include no header, so the instructions are written out. */
#if !defined(__aarch64__) || !defined(__ARM_FEATURE_DOTPROD)
#error "this kernel needs AArch64 with dotprod: compile it with -march=armv8.2-a+dotprod"
#endif

#define VALUE_BARRIER(vector) __asm__("" : "+w"(vector))

INLINE vf32 multiply_add(vf32 a, vf32 b, vf32 sum) {
#if __has_builtin(__builtin_elementwise_fma)
    return __builtin_elementwise_fma(a, b, sum);
#else
    __asm__("fmla %0.4s, %1.4s, %2.4s" : "+w"(sum) : "w"(a), "w"(b));
    return sum;
#endif
}

INLINE vf32 from_f16(lane_halves halves) {
    vf32 floats;
    __asm__("fcvtl %0.4s, %1.4h" : "=w"(floats) : "w"(halves));
    return floats;
}

#define SHUFFLE_WRAPS 0
INLINE vu8 shuffle_bytes(vu8 table, vu8 indices) {
    vu8 shuffled;
    __asm__("tbl %0.16b, {%1.16b}, %2.16b" : "=w"(shuffled) : "w"(table), "w"(indices));
    return shuffled;
}

INLINE vf32 pick_from_four(vf32 four_floats, vi32 positions) {
    return (vf32)shuffle_bytes((vu8)four_floats, (vu8)((positions & 3) * 0x04040404 + 0x03020100));
}

INLINE vi8 apply_sign(vi8 values, vi8 signs) {
    return (vi8)((vu8)values * (vu8)((signs < 0) - (signs > 0)));
}

INLINE vi16 multiply_pairs(vu8 a, vi8 b) {
    const vi16 odd = (vi16)((vu16)a >> 8) * ((vi16)b >> 8);
    return odd + (vi16)((vu16)a & 0xff) * ((vi16)((vu16)b << 8) >> 8);
}

/* Both sides are signed here, as every packed byte is, so usdot has nothing to add. */
INLINE vi32 dot_bytes(vi32 sums, vu8 weights, vi8 x) {
    __asm__("sdot %0.4s, %1.16b, %2.16b" : "+w"(sums) : "w"(weights), "w"(x));
    return sums;
}

INLINE vi32 dot_bytes_by_lane(vi32 sums, vu8 weights, vi8 x, int lane) {
    if (lane == 0)
        __asm__("sdot %0.4s, %1.16b, %2.4b[0]" : "+w"(sums) : "w"(weights), "w"(x));
    else if (lane == 1)
        __asm__("sdot %0.4s, %1.16b, %2.4b[1]" : "+w"(sums) : "w"(weights), "w"(x));
    else if (lane == 2)
        __asm__("sdot %0.4s, %1.16b, %2.4b[2]" : "+w"(sums) : "w"(weights), "w"(x));
    else
        __asm__("sdot %0.4s, %1.16b, %2.4b[3]" : "+w"(sums) : "w"(weights), "w"(x));
    return sums;
}
