/* AVX-VNNI adds one instruction to isa/avx2.h. */
#if !defined(__AVXVNNI__)
#error "this kernel needs AVX-VNNI: compile it with -mavx2 -mfma -mf16c -mavxvnni"
#endif

INLINE vi32 dot_bytes(vi32 sums, vu8 weights, vi8 x) {
#if defined(__clang__)
    return __builtin_ia32_vpdpbusd256(sums, (vi32)weights, (vi32)x);
#else
    return __builtin_ia32_vpdpbusd_v8si(sums, (vi32)weights, (vi32)x);
#endif
}
