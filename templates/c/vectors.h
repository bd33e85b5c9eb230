/* Scalar and vector types, and basic operations on them. Kernels include no header, so that they
 * compile quickly, and with any compiler that has GNU vector extensions. */

typedef __INT8_TYPE__ i8;
typedef __UINT8_TYPE__ u8;
typedef __INT16_TYPE__ i16;
typedef __UINT16_TYPE__ u16;
typedef __INT32_TYPE__ i32;
typedef __UINT32_TYPE__ u32;
typedef __INT64_TYPE__ i64;
typedef __UINT64_TYPE__ u64;

/* Weak, so that two libraries built from the same source can share a program. */
#define ENTRY __attribute__((weak, visibility("hidden")))
#define INLINE static inline __attribute__((always_inline, unused))
#define UNROLL _Pragma("GCC unroll 64")
#define ROLLED _Pragma("GCC unroll 1")

/* gcc 12 can give an array that a loop fills through a pointer the stack slot of another variable,
 * unless something names the array first. */
#if defined(__clang__)
#define RESERVE_STACK_SLOT(array) (void)0
#else
#define RESERVE_STACK_SLOT(array) __asm__ volatile("" : "=m"(array))
#endif

/* A vector has LANES 32-bit lanes. In the microkernel, a lane belongs to one output channel. */
#define VECTOR(bytes) __attribute__((vector_size(bytes)))
typedef float vf32 VECTOR(4 * LANES);
typedef u64 vu64 VECTOR(4 * LANES);
typedef i32 vi32 VECTOR(4 * LANES);
typedef u32 vu32 VECTOR(4 * LANES);
typedef i16 vi16 VECTOR(4 * LANES);
typedef u16 vu16 VECTOR(4 * LANES);
typedef i8 vi8 VECTOR(4 * LANES);
typedef u8 vu8 VECTOR(4 * LANES);

/* One narrow element for each lane. */
typedef u16 lane_halves VECTOR(2 * LANES);
typedef u8 lane_bytes VECTOR(LANES);
typedef i8 lane_signed_bytes VECTOR(LANES);

/* An lvalue of `type` at any address, with no aliasing rules. */
// clang-format off
#define UNALIGNED(type, address) (((struct __attribute__((packed, may_alias)) { type value; } *)(address))->value)
// clang-format on

INLINE vi32 splat_int(i32 value) {
    return (vi32){0} + value;
}

INLINE vf32 splat(float value) {
    return value - (vf32){0}; /* unlike adding zero, this changes no value and folds away */
}

INLINE vf32 to_floats(vi32 values) {
    return __builtin_convertvector(values, vf32);
}

INLINE vi32 select_ints(vi32 mask, vi32 yes, vi32 no) {
    return (mask & yes) | (~mask & no);
}

INLINE vu8 select_bytes(vi8 mask, vu8 yes, vu8 no) {
    return ((vu8)mask & yes) | (~(vu8)mask & no);
}

/* Non-negative floats order as their bits do, with NaN above infinity. */
INLINE vi32 magnitude_bits(vf32 values) {
    return (vi32)values & 0x7fffffff;
}

INLINE vi32 max_ints(vi32 a, vi32 b) {
    return select_ints(a > b, a, b);
}

INLINE vi32 min_ints(vi32 a, vi32 b) {
    return select_ints(a < b, a, b);
}

INLINE i64 min_i64(i64 a, i64 b) {
    return a < b ? a : b;
}
