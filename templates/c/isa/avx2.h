/* AVX2 with FMA and F16C. isa/portable.h says what each primitive means. */
#if !defined(__AVX2__) || !defined(__FMA__) || !defined(__F16C__)
#error "this kernel needs AVX2, FMA and F16C: compile it with -mavx2 -mfma -mf16c"
#endif

typedef char raw_bytes __attribute__((vector_size(32)));
typedef i16 raw_halves __attribute__((vector_size(16)));
typedef u64 raw_pair VECTOR(16);

#define PIN(vector) __asm__("" : "+x"(vector))

INLINE vf32 multiply_add(vf32 a, vf32 b, vf32 sum) {
#if __has_builtin(__builtin_elementwise_fma)
    return __builtin_elementwise_fma(a, b, sum);
#else
    return __builtin_ia32_vfmaddps256(a, b, sum);
#endif
}

INLINE vf32 from_f16(lane_halves halves) {
    return __builtin_ia32_vcvtph2ps256((raw_halves)halves);
}

INLINE vu8 lookup(vu8 table, vu8 indices) {
    return (vu8)__builtin_ia32_pshufb256((raw_bytes)table, (raw_bytes)indices);
}

INLINE vu8 splat_16_bytes(const void *bytes) {
    const raw_pair pair = AT(raw_pair, bytes);
    return (vu8)__builtin_shufflevector(pair, pair, 0, 1, 0, 1);
}

INLINE vf32 pick_from_four(vf32 four_floats, vi32 positions) {
    return __builtin_ia32_vpermilvarps256(four_floats, positions);
}

INLINE vi8 times_sign(vi8 values, vi8 signs) {
    return (vi8)__builtin_ia32_psignb256((raw_bytes)values, (raw_bytes)signs);
}

INLINE vi16 multiply_pairs(vu8 a, vi8 b) {
    return __builtin_ia32_pmaddubsw256((raw_bytes)a, (raw_bytes)b);
}

typedef vi16 vdot;
#define DOT_LIMIT 32767

INLINE vdot dot_add(vdot sums, vu8 a, vi8 b) {
    return sums + multiply_pairs(a, b);
}

INLINE vi32 dot_widen(vdot sums) {
    return __builtin_ia32_pmaddwd256(sums, (vi16){0} + 1);
}

INLINE void zip_bytes(vu8 low, vu8 high, vu16 out[2]) {
    out[0] = (vu16)__builtin_shufflevector(low, high, 0, 32, 1, 33, 2, 34, 3, 35, 4, 36, 5, 37, 6,
                                           38, 7, 39, 16, 48, 17, 49, 18, 50, 19, 51, 20, 52, 21,
                                           53, 22, 54, 23, 55);
    out[1] = (vu16)__builtin_shufflevector(low, high, 8, 40, 9, 41, 10, 42, 11, 43, 12, 44, 13, 45,
                                           14, 46, 15, 47, 24, 56, 25, 57, 26, 58, 27, 59, 28, 60,
                                           29, 61, 30, 62, 31, 63);
}

INLINE void zip_halves(vu16 low, vu16 high, vf32 out[2]) {
    out[0] = (vf32)__builtin_shufflevector(low, high, 0, 16, 1, 17, 2, 18, 3, 19, 8, 24, 9, 25, 10,
                                           26, 11, 27);
    out[1] = (vf32)__builtin_shufflevector(low, high, 4, 20, 5, 21, 6, 22, 7, 23, 12, 28, 13, 29,
                                           14, 30, 15, 31);
}

INLINE vi32 swap_lanes(vi32 lanes, int distance) {
    if (distance == 4)
        return __builtin_shufflevector(lanes, lanes, 4, 5, 6, 7, 0, 1, 2, 3);
    if (distance == 2)
        return __builtin_shufflevector(lanes, lanes, 2, 3, 0, 1, 6, 7, 4, 5);
    return __builtin_shufflevector(lanes, lanes, 1, 0, 3, 2, 5, 4, 7, 6);
}
