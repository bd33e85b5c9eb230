/* AVX2 with FMA and F16C. isa/portable.h says what each primitive means. */
#if !defined(__AVX2__) || !defined(__FMA__) || !defined(__F16C__)
#error "this kernel needs AVX2, FMA and F16C: compile it with -mavx2 -mfma -mf16c"
#endif

typedef char raw_bytes __attribute__((vector_size(32)));
typedef i16 raw_halves __attribute__((vector_size(16)));

#define VALUE_BARRIER(vector) __asm__("" : "+x"(vector))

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

#define SHUFFLE_WRAPS 1
INLINE vu8 shuffle_bytes(vu8 table, vu8 indices) {
    return (vu8)__builtin_ia32_pshufb256((raw_bytes)table, (raw_bytes)indices);
}

INLINE vf32 pick_from_four(vf32 four_floats, vi32 positions) {
    return __builtin_ia32_vpermilvarps256(four_floats, positions);
}

INLINE vi8 apply_sign(vi8 values, vi8 signs) {
    return (vi8)__builtin_ia32_psignb256((raw_bytes)values, (raw_bytes)signs);
}

INLINE vu8 abs_bytes(vi8 values) {
    return (vu8)apply_sign(values, values);
}

INLINE vi16 multiply_pairs(vu8 a, vi8 b) {
    return __builtin_ia32_pmaddubsw256((raw_bytes)a, (raw_bytes)b);
}

INLINE vi32 widen_pairs(vi16 halves) {
    return __builtin_ia32_pmaddwd256(halves, (vi16){0} + 1);
}

/* For microkernel/int16.h. Each lane adds the products of two pairs of int16 to its sum. */
INLINE vi32 dot_halves(vi32 sums, vi16 a, vi16 b) {
    return sums + __builtin_ia32_pmaddwd256(a, b);
}
