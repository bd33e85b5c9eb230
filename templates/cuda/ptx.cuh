/* Types, and wrappers for inline PTX. Fragment layouts use the PTX manual's coordinates,
 * lane = 4 g + t, where g is its groupID and t its threadID_in_group. */

typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned u32;
typedef unsigned long long u64;
typedef long long i64;

#define INLINE static __device__ __forceinline__
#define CONSTEXPR static __host__ __device__ constexpr
#define KERNEL extern "C" __global__
#define UNROLL _Pragma("unroll")
#define NO_UNROLL _Pragma("unroll 1")

/* Element types. They are macros so that #if can tell them apart. */
#define F32 0
#define F16 1
#define BF16 2
#define S8 3
#define E4M3 4
#define E5M2 5

CONSTEXPR int size_of(int type) {
    return type == F32 ? 4 : type <= BF16 ? 2 : 1;
}

CONSTEXPR int static_min(int a, int b) {
    return a < b ? a : b;
}

CONSTEXPR int static_max(int a, int b) {
    return a > b ? a : b;
}

CONSTEXPR int divide_up(int count, int unit) {
    return (count + unit - 1) / unit;
}

CONSTEXPR int round_up(int count, int unit) {
    return divide_up(count, unit) * unit;
}

constexpr u32 FULL_MASK = 0xffffffff;

INLINE int lane_id() {
    return threadIdx.x % 32;
}

extern __shared__ __align__(1024) u8 shared_memory[];

/* Addresses in shared memory take 32 bits. */
INLINE u32 shared_address(int offset) {
    return (u32)__cvta_generic_to_shared(shared_memory) + offset;
}

INLINE const u8 *shared_pointer(u32 address) {
    return (const u8 *)__cvta_shared_to_generic(address);
}

/* An identity shuffle, which hides a value's origin even from ptxas. A loop then keeps the value in
 * a register instead of recomputing it in each iteration. */
INLINE u32 keep_in_register(u32 value) {
    return __shfl_sync(FULL_MASK, value, lane_id());
}

/* Forces the compiler to compute a value here, and no later. */
INLINE void fence_operand(float &value) {
    asm volatile("" : "+f"(value));
}

template <typename Word> INLINE void fence_operand(Word &value) {
    asm volatile("" : "+r"(value));
}

/* Ends a basic block, and so ptxas's scheduling region, with a branch that it cannot prove is never
 * taken. `runtime_value` must be unknown at compile time and not negative. Each use needs its own
 * `unique_id`. */
INLINE void scheduling_fence(int runtime_value, int unique_id) {
    asm volatile(
        "{ .reg .pred never; setp.eq.s32 never, %0, %1; @never trap; }" ::"r"(runtime_value),
        "r"(-1 - unique_id));
}

/* (bits & mask) ^ base, in one instruction. The compiler would spend one on each constant. */
INLINE u32 lop3_and_xor(u32 bits, u32 mask, u32 base) {
    asm("lop3.b32 %0, %0, %1, %2, 0x6a;" : "+r"(bits) : "r"(mask), "r"(base));
    return bits;
}

/* A pair is two f16 or two bf16 in a word, the first in its low half. */

INLINE u32 narrow_pair(int type, float first, float second) {
    u32 pair;
#if __CUDA_ARCH__ >= 800
    if (type == F16)
        asm("cvt.rn.f16x2.f32 %0, %2, %1;" : "=r"(pair) : "f"(first), "f"(second));
    else
        asm("cvt.rn.bf16x2.f32 %0, %2, %1;" : "=r"(pair) : "f"(first), "f"(second));
#else
    const float values[2] = {first, second};
    u16 halves[2];
    UNROLL
    for (int i = 0; i < 2; i++) {
        const u32 bits = __float_as_uint(values[i]);
        if (type == F16)
            asm("cvt.rn.f16.f32 %0, %1;" : "=h"(halves[i]) : "f"(values[i]));
        else
            halves[i] = isnan(values[i]) ? 0x7fff : (u16)((bits + 0x7fff + (bits >> 16 & 1)) >> 16);
    }
    pair = halves[0] | (u32)halves[1] << 16;
#endif
    return pair;
}

INLINE float2 widen_pair(int type, u32 pair) {
    float2 values = {__uint_as_float(pair << 16), __uint_as_float(pair & 0xffff0000)};
    if (type == F16)
        asm("{ .reg .b16 low, high; mov.b32 {low, high}, %2;"
            "  cvt.f32.f16 %0, low; cvt.f32.f16 %1, high; }"
            : "=f"(values.x), "=f"(values.y)
            : "r"(pair));
    return values;
}

/* FMA is the only bf16 arithmetic on sm_8x. */
INLINE u32 fma_bf16_pairs(u32 a, u32 b, u32 addend) {
    asm("fma.rn.bf16x2 %0, %0, %1, %2;" : "+r"(a) : "r"(b), "r"(addend));
    return a;
}

INLINE u32 subtract_pairs(int type, u32 a, u32 b) {
    const u32 minus_ones = 0xbf80bf80;
    if (type == BF16)
        return fma_bf16_pairs(b, minus_ones, a);
    asm("sub.rn.f16x2 %0, %0, %1;" : "+r"(a) : "r"(b));
    return a;
}

/* Two fp8 in the low 16 bits. Needs sm_89. */
INLINE u32 narrow_fp8_pair(int type, float first, float second) {
    u16 pair;
    if (type == E4M3)
        asm("cvt.rn.satfinite.e4m3x2.f32 %0, %2, %1;" : "=h"(pair) : "f"(first), "f"(second));
    else
        asm("cvt.rn.satfinite.e5m2x2.f32 %0, %2, %1;" : "=h"(pair) : "f"(first), "f"(second));
    return pair;
}

/* Starts to copy `bytes`, 8 or 16, from global to shared memory. If `is_predicated` and not
 * `in_bounds`, it zero-fills instead. There is no evict-first hint: ptxas has been seen to drop the
 * policy and keep the copy that uses it, which is an illegal instruction on sm_90. */
#define CP_ASYNC(cache, operands)                                                            \
    asm volatile("{ .reg .pred skip; setp.eq.u32 skip, %2, 0;"                               \
                 "  cp.async." cache ".shared.global [%0], [%1], " operands "; }" ::"r"(to), \
                 "l"(from), "r"((u32)in_bounds)                                              \
                 : "memory")

template <int bytes, bool is_predicated>
INLINE void cp_async(u32 to, const u8 *from, bool in_bounds) {
    in_bounds |= !is_predicated;
    if (bytes == 16 && is_predicated)
        CP_ASYNC("cg", "16, skip");
    else if (bytes == 16)
        CP_ASYNC("cg", "16");
    else
        CP_ASYNC("ca", "8, skip");
}

INLINE void cp_async_commit() {
    asm volatile("cp.async.commit_group;" ::: "memory");
}

/* Waits until at most `pending` of this thread's newest commit groups are in flight. */
template <int pending> INLINE void cp_async_wait() {
    asm volatile("cp.async.wait_group %0;" ::"n"(pending) : "memory");
}

/* Atomics on a word of global memory. */

INLINE u64 load_relaxed(const u64 *word) {
    u64 value;
    asm volatile("ld.relaxed.gpu.global.u64 %0, [%1];" : "=l"(value) : "l"(word) : "memory");
    return value;
}

INLINE void compare_and_swap(u64 *word, u64 expected, u64 value) {
    asm volatile("atom.relaxed.gpu.global.cas.b64 %0, [%1], %0, %2;"
                 : "+l"(expected)
                 : "l"(word), "l"(value)
                 : "memory");
}

/* Returns the old value. The thread then sees whatever earlier callers had seen. */
INLINE u64 increment_and_synchronize(u64 *word) {
    u64 old;
    asm volatile("atom.acq_rel.gpu.global.add.u64 %0, [%1], 1;" : "=l"(old) : "l"(word) : "memory");
    return old;
}

/* Programmatic dependent launch, from sm_90 on: waits for the grid before to end, and lets the next
 * one start. In that order, no more than two grids ever overlap. */
INLINE void take_over_from_earlier_grid() {
#if __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.wait; griddepcontrol.launch_dependents;" ::: "memory");
#endif
}

INLINE void prefetch_to_l2(const u8 *address, u32 bytes) {
    asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(address), "r"(bytes));
}

/* Loads 4, 2 or 1 words at once. From C++, the compiler may cut such a load in two. */
#define LOAD_WORDS(space, kind, address)                                      \
    if (count == 4)                                                           \
        asm volatile("ld." space ".v4.u32 {%0, %1, %2, %3}, [%4];"            \
                     : "=r"(out[0]), "=r"(out[1]), "=r"(out[2]), "=r"(out[3]) \
                     : kind(address));                                        \
    else if (count == 2)                                                      \
        asm volatile("ld." space ".v2.u32 {%0, %1}, [%2];"                    \
                     : "=r"(out[0]), "=r"(out[1])                             \
                     : kind(address));                                        \
    else                                                                      \
        asm volatile("ld." space ".u32 %0, [%1];" : "=r"(out[0]) : kind(address))

INLINE void load_words(const u8 *global, int count, u32 *out) {
    LOAD_WORDS("global.nc", "l", global);
}

INLINE void load_words(u32 shared, int count, u32 *out) {
    LOAD_WORDS("shared", "r", shared);
}

/* Loads four matrices of 8 rows by 16 bytes. Lane 8 i + y points to row y of matrix i, and
 * out[i] gets word t of that matrix's row g. */
INLINE void ldmatrix_x4(u32 address, u32 out[4]) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(out[0]), "=r"(out[1]), "=r"(out[2]), "=r"(out[3])
                 : "r"(address)
                 : "memory");
}

/* The mma instructions add A B to a 16 x 8 accumulator. They are not volatile, so that identical
 * ones merge. With e elements in a word:
 *
 *     a[r]    row g + 8 (r % 2), from k = e t + 4 e (r / 2)
 *     b[r]    column g, from k = e t + 4 e r
 *     acc[r]  row g + 8 (r / 2), column 2 t + r % 2 */
#define MMA(shape_and_types, constraint, b_and_more, ...)                                \
    asm("mma" shape_and_types " {%0, %1, %2, %3}, {%4, %5, %6, %7}, " b_and_more ";"     \
        : constraint(acc[0]), constraint(acc[1]), constraint(acc[2]), constraint(acc[3]) \
        : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]), ##__VA_ARGS__)
#define DENSE_MMA(shape, types, constraint) \
    MMA(".sync.aligned." shape ".row.col." types, constraint, "{%8, %9}, {%0, %1, %2, %3}")
#if __CUDACC_VER_MAJOR__ * 100 + __CUDACC_VER_MINOR__ >= 1205
#define SPARSE_KIND ".sp::ordered_metadata"
#else
#define SPARSE_KIND ".sp"
#endif
#define SPARSE_MMA(types)                                                                      \
    MMA(SPARSE_KIND ".sync.aligned.m16n8k32.row.col." types, "+f",                             \
        "{%8, %9, %10, %11}, {%0, %1, %2, %3}, %12, %13", "r"(b[2]), "r"(b[3]), "r"(metadata), \
        "n"(selector))

INLINE void mma(int a_type, int b_type, float acc[4], const u32 a[4], const u32 b[2]) {
    if (a_type == F16)
        DENSE_MMA("m16n8k16", "f32.f16.f16.f32", "+f");
    else if (a_type == BF16)
        DENSE_MMA("m16n8k16", "f32.bf16.bf16.f32", "+f");
    else if (a_type == E4M3 && b_type == E4M3)
        DENSE_MMA("m16n8k32", "f32.e4m3.e4m3.f32", "+f");
    else if (a_type == E4M3)
        DENSE_MMA("m16n8k32", "f32.e4m3.e5m2.f32", "+f");
    else if (b_type == E4M3)
        DENSE_MMA("m16n8k32", "f32.e5m2.e4m3.f32", "+f");
    else
        DENSE_MMA("m16n8k32", "f32.e5m2.e5m2.f32", "+f");
}

INLINE void mma_int8(int acc[4], const u32 a[4], const u32 b[2]) {
    DENSE_MMA("m16n8k32", "s32.s8.s8.s32", "+r");
}

/* A holds two of each four of 32 columns. Their positions are in the metadata of lanes
 * 4 g + 2 selector and the next. */
template <int selector>
INLINE void mma_sparse(int type, float acc[4], const u32 a[4], const u32 b[4], u32 metadata) {
    if (type == F16)
        SPARSE_MMA("f32.f16.f16.f32");
    else
        SPARSE_MMA("f32.bf16.bf16.f32");
}
