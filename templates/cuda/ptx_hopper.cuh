/* Wrappers for the inline PTX of Hopper's mainloop: mbarriers, bulk copies and wgmma. Addresses of
 * 32 bits are in shared memory. */

INLINE void mbarrier_init(u32 barrier, u32 arrivals) {
    asm volatile("mbarrier.init.shared.b64 [%0], %1;" ::"r"(barrier), "r"(arrivals) : "memory");
}

/* Orders this thread's accesses to shared memory before the copy engine's later ones. */
INLINE void fence_async_proxy() {
    asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
}

INLINE void mbarrier_arrive(u32 barrier) {
    asm volatile("mbarrier.arrive.shared.b64 _, [%0];" ::"r"(barrier) : "memory");
}

/* The phase then also waits for bulk copies to bring so many bytes. */
INLINE void mbarrier_arrive_expecting(u32 barrier, u32 bytes) {
    asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;" ::"r"(barrier), "r"(bytes)
                 : "memory");
}

/* Waits for the phase with this parity. A new mbarrier is in phase 0, and so past phase 1. */
INLINE void mbarrier_wait(u32 barrier, u32 parity) {
    asm volatile("{ .reg .pred done;"
                 "  retry: mbarrier.try_wait.parity.shared.b64 done, [%0], %1;"
                 "  @!done bra retry; }" ::"r"(barrier),
                 "r"(parity)
                 : "memory");
}

INLINE void bulk_copy(u32 to, const u8 *from, u32 bytes, u32 barrier) {
    asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes"
                 " [%0], [%1], %2, [%3];" ::"r"(to),
                 "l"(from), "r"(bytes), "r"(barrier)
                 : "memory");
}

/* This is CUtensorMap. It must be a __grid_constant__ parameter. */
struct alignas(64) TensorMap {
    u64 opaque[16];
};

INLINE void prefetch_tensor_map(const TensorMap &map) {
    asm volatile("prefetch.tensormap [%0];" ::"l"(&map) : "memory");
}

/* Copies the map's box from this byte of this token on. What lies outside the matrix reads as
 * zero. */
INLINE void copy_box(u32 to, const TensorMap &map, int byte, int token, u32 barrier) {
    asm volatile("cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes"
                 " [%0], [%1, {%2, %3}], [%4];" ::"r"(to),
                 "l"(&map), "r"(byte), "r"(token), "r"(barrier)
                 : "memory");
}

/* True in one lane of the warp. */
INLINE bool is_elected() {
    u32 is_leader;
    asm volatile("{ .reg .pred leads; elect.sync _|leads, 0xffffffff; selp.u32 %0, 1, 0, leads; }"
                 : "=r"(is_leader));
    return is_leader;
}

/* Barrier 0 is __syncthreads()'s. */
INLINE void named_barrier_sync(u32 number, u32 threads) {
    asm volatile("bar.sync %0, %1;" ::"r"(number), "r"(threads) : "memory");
}

INLINE void named_barrier_arrive(u32 number, u32 threads) {
    asm volatile("bar.arrive %0, %1;" ::"r"(number), "r"(threads) : "memory");
}

/* A whole warpgroup gives registers back to the block, or takes them from it. */
template <int count> INLINE void lower_register_limit() {
    asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(count));
}

template <int count> INLINE void raise_register_limit() {
    asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(count));
}

/* Comes between any use of a register and a wgmma that takes it. */
INLINE void wgmma_fence() {
    asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
}

INLINE void wgmma_commit() {
    asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
}

INLINE void wgmma_wait_all() {
    asm volatile("wgmma.wait_group.sync.aligned 0;" ::: "memory");
}

/* Describes rows of 128 bytes that TMA has swizzled, in groups of eight that are 1024 bytes apart.
 * Adding b / 16 moves its start on by b bytes. */
INLINE u64 swizzled_descriptor(u32 address) {
    return (u64)1 << 62 | (u64)(1024 / 16) << 32 | (1 << 16 | address / 16);
}

/* wgmma adds A B to a 64 x BLOCK_M accumulator, or overwrites it. Each of the warpgroup's four
 * warps holds 16 rows: A as for mma, and an accumulator fragment of mma's for each 8 columns.
 *
 * asm cannot number its own operands, so the generator writes their lists, as WGMMA_D and the like.
 */
#if W_OPERAND_TYPE == S8
#define WGMMA_TYPES "k32.s32.s8.s8"
#elif W_OPERAND_TYPE == E4M3 && PACKED_X_TYPE == E4M3
#define WGMMA_TYPES "k32.f32.e4m3.e4m3"
#elif W_OPERAND_TYPE == E4M3
#define WGMMA_TYPES "k32.f32.e4m3.e5m2"
#elif W_OPERAND_TYPE == E5M2 && PACKED_X_TYPE == E4M3
#define WGMMA_TYPES "k32.f32.e5m2.e4m3"
#elif W_OPERAND_TYPE == E5M2
#define WGMMA_TYPES "k32.f32.e5m2.e5m2"
#elif W_OPERAND_TYPE == F16
#define WGMMA_TYPES WGMMA_16BIT_K ".f32.f16.f16"
#else
#define WGMMA_TYPES WGMMA_16BIT_K ".f32.bf16.bf16"
#endif

#if SPARSE
#define WGMMA_OPCODE "wgmma.mma_async.sp.sync.aligned."
#define WGMMA_16BIT_K "k32"
#define WGMMA_INPUTS WGMMA_A_AND_B WGMMA_METADATA WGMMA_ADDS
#else
#define WGMMA_OPCODE "wgmma.mma_async.sync.aligned."
#define WGMMA_16BIT_K "k16"
#define WGMMA_INPUTS WGMMA_A_AND_B WGMMA_ADDS
#endif

/* Neither operand is negated, nor B transposed. */
#if W_OPERAND_TYPE == S8
typedef int WgmmaSum;
#define WGMMA_SUM(i) "+r"(sums[i])
#define WGMMA_OPTIONS ";"
#elif W_OPERAND_TYPE == F16 || W_OPERAND_TYPE == BF16
typedef float WgmmaSum;
#define WGMMA_SUM(i) "+f"(sums[i])
#define WGMMA_OPTIONS ", 1, 1, 0;"
#else
typedef float WgmmaSum;
#define WGMMA_SUM(i) "+f"(sums[i])
#define WGMMA_OPTIONS ", 1, 1;"
#endif

#define WGMMA(selector, adds)                                                            \
    asm volatile(WGMMA_OPCODE WGMMA_SHAPE WGMMA_TYPES WGMMA_D WGMMA_INPUTS WGMMA_OPTIONS \
                 : WGMMA_D_OPERANDS                                                      \
                 : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(b), "r"(metadata),    \
                   "n"(selector), "n"(adds))

/* The flags must be constants once this is inlined. */
INLINE void wgmma(WgmmaSum sums[BLOCK_M / 2], bool adds, const u32 a[4], u64 b, u32 metadata,
                  bool is_odd_step) {
    const bool takes_odd_lanes = SPARSE && is_odd_step;
    if (adds && takes_odd_lanes)
        WGMMA(1, 1);
    else if (adds)
        WGMMA(0, 1);
    else if (takes_odd_lanes)
        WGMMA(1, 0);
    else
        WGMMA(0, 0);
}
