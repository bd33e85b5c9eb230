/* The int8 matrix extension adds one instruction to isa/neon.h. */
#if !defined(__ARM_FEATURE_MATMUL_INT8)
#error "this kernel needs i8mm: compile it with -march=armv8.2-a+dotprod+i8mm"
#endif

INLINE vi32 mmla(vi32 sums, vi8 x, vu8 weights) {
    __asm__("smmla %0.4s, %1.16b, %2.16b" : "+w"(sums) : "w"(x), "w"(weights));
    return sums;
}
