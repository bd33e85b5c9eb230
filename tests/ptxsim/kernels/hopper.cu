// Hopper GEMMs in which CuTe decides every layout: the tensor map and its swizzle, the matrix
// descriptors, and which thread holds which element. A producer warp brings B by TMA. A warpgroup
// puts A in registers or in shared memory, and multiplies. The host's half makes the tensor maps.
#include <cute/tensor.hpp>
#include <cutlass/arch/barrier.h>
#include <cutlass/arch/reg_reconfig.h>
#include <utility>

#include <cute/arch/mma_sm90_gmma_sparse.hpp>
#include <cute/atom/mma_traits_sm90_gmma_sparse.hpp>

using namespace cute;
namespace Dense = SM90::GMMA;
namespace Sparse = SM90::GMMA::SPARSE;
constexpr auto K = Dense::Major::K;
constexpr int TILE_M = 64, TILE_N = 32, STAGES = 2, CONSUMERS = 128;

template <class Op_, class Element_, class Sum_, template <class> class Atom, bool is_sparse_>
struct Variant {
    using Op = Op_;
    using Traits = MMA_Traits<Op>;
    using Element = Element_;
    using Sum = Sum_;
    static constexpr bool is_sparse = is_sparse_;
    static constexpr bool has_a_in_registers = sizeof(typename Op::ARegisters) == 16;
    static constexpr int step_k = size<2>(typename Traits::Shape_MNK{}), tile_k = 4 * step_k;
    using LayoutA =
        decltype(tile_to_shape(Atom<Element>{}, Shape<Int<TILE_M>, Int<(tile_k >> is_sparse)>>{}));
    using LayoutB = decltype(tile_to_shape(Atom<Element>{}, Shape<Int<TILE_N>, Int<tile_k>>{}));

    static auto make_loader(const Element *b, int n, int k) {
        const auto matrix = make_tensor(make_gmem_ptr(b), make_shape(n, k), make_stride(k, _1{}));
        return make_tma_atom(SM90_TMA_LOAD{}, matrix, LayoutB{}, Shape<Int<TILE_N>, Int<tile_k>>{});
    }
};

// clang-format off
#define VARIANTS(X) \
    X(f16_shared_plain, Dense::MMA_64x32x16_F32F16F16_SS<K, K>, half_t, float, Dense::Layout_K_INTER_Atom, false) \
    X(f16_shared_32, Dense::MMA_64x32x16_F32F16F16_SS<K, K>, half_t, float, Dense::Layout_K_SW32_Atom, false) \
    X(f16_shared_128, Dense::MMA_64x32x16_F32F16F16_SS<K, K>, half_t, float, Dense::Layout_K_SW128_Atom, false) \
    X(bf16_registers_64, Dense::MMA_64x32x16_F32BF16BF16_RS<K, K>, bfloat16_t, float, Dense::Layout_K_SW64_Atom, false) \
    X(s8_registers_128, Dense::MMA_64x32x32_S32S8S8_RS_TN, int8_t, int, Dense::Layout_K_SW128_Atom, false) \
    X(e4m3_registers_128, Dense::MMA_64x32x32_F32E4M3E4M3_RS_TN<>, float_e4m3_t, float, Dense::Layout_K_SW128_Atom, false) \
    X(sparse_f16_registers_128, Sparse::GMMA_64x32x32_F32F16F16_RS<K, K>, half_t, float, Dense::Layout_K_SW128_Atom, true) \
    X(sparse_f16_shared_64, Sparse::GMMA_64x32x32_F32F16F16_SS<K, K>, half_t, float, Dense::Layout_K_SW64_Atom, true)
// clang-format on

#ifdef __CUDACC__

// A is row-major. With 2:4 it holds only the stored values, and `metadata` has a byte for each bit.
template <class V> struct Operands {
    const typename V::Element *a;
    const uint8_t *metadata;
    int m, k;

    __device__ typename V::Element stored(int row, int column) const {
        const int width = k >> V::is_sparse;
        row += blockIdx.x * TILE_M;
        return row < m && column < width ? a[row * width + column] : typename V::Element(0);
    }

    __device__ uint32_t metadata_word(int first_k) const {
        uint32_t word = 0;
        if constexpr (V::is_sparse)
            for (int bit = 0; bit < 32; bit++) {
                const int at = typename V::Traits::ELayout{}(threadIdx.x, bit);
                const int row = blockIdx.x * TILE_M + at % TILE_M, column = first_k + at / TILE_M;
                word |= (row < m && column < k ? metadata[row * k + column] : column % 4 == 2)
                        << bit;
            }
        return word;
    }

    __device__ void load_registers(int first_k, uint32_t (&words)[4]) const {
        typename V::Element values[16 / sizeof(typename V::Element)];
        CUTE_UNROLL
        for (int i = 0; i < int(sizeof values / sizeof *values); i++) {
            const int at = typename V::Traits::ALayout{}(threadIdx.x, i << V::is_sparse);
            values[i] = stored(at % TILE_M, (first_k + at / TILE_M) >> V::is_sparse);
        }
        memcpy(words, values, sizeof values);
    }
};

template <class V, class Sums, size_t... i, class... A>
__device__ void issue(Sums &sums, std::index_sequence<i...>, uint32_t metadata,
                      const A &...a_and_b) {
    warpgroup_arrive();
    if constexpr (V::is_sparse)
        V::Op::fma(a_and_b..., sums[i]..., metadata);
    else
        V::Op::fma(a_and_b..., sums[i]...);
    warpgroup_commit_batch();
    warpgroup_wait<0>();
}

template <class V, class Sums, class TileA, class TileB>
__device__ void multiply_tile(const Operands<V> &operands, int first_k, TileA tile_a, TileB tile_b,
                              Sums &sums) {
    if constexpr (!V::has_a_in_registers) {
        cutlass::arch::NamedBarrier::sync(CONSUMERS, 0);
        for (int i = threadIdx.x; i < size(tile_a); i += CONSUMERS)
            tile_a(i) = operands.stored(i % TILE_M, (first_k >> V::is_sparse) + i / TILE_M);
        cutlass::arch::fence_view_async_shared();
        cutlass::arch::NamedBarrier::sync(CONSUMERS, 1);
    }
    const auto each_sum = std::make_index_sequence<TILE_N / 2>{};
    CUTE_UNROLL
    for (int step = 0; step < 4; step++) {
        const uint64_t b = Dense::make_gmma_desc<K>(
            local_tile(tile_b, Shape<Int<TILE_N>, Int<V::step_k>>{}, make_coord(0, step)));
        const uint32_t metadata = operands.metadata_word(first_k + step * V::step_k);
        if constexpr (V::has_a_in_registers) {
            uint32_t a[4];
            operands.load_registers(first_k + step * V::step_k, a);
            for (uint32_t &word : a)
                warpgroup_fence_operand(word);
            issue<V>(sums, each_sum, metadata, a[0], a[1], a[2], a[3], b);
        } else {
            const uint64_t a = Dense::make_gmma_desc<K>(
                local_tile(tile_a, Shape<Int<TILE_M>, Int<(V::step_k >> V::is_sparse)>>{},
                           make_coord(0, step)));
            issue<V>(sums, each_sum, metadata, a, b);
        }
    }
}

template <class V> struct Storage {
    alignas(1024) typename V::Element a[cosize_v<typename V::LayoutA>];
    alignas(1024) typename V::Element b[STAGES][cosize_v<typename V::LayoutB>];
    cutlass::arch::ClusterTransactionBarrier full[STAGES];
    cutlass::arch::ClusterBarrier empty[STAGES];
};

template <class V, class Loader>
__device__ void multiply(const Loader &loader, Operands<V> operands, int n, typename V::Sum *c) {
    extern __shared__ __align__(1024) char shared[];
    Storage<V> &storage = *reinterpret_cast<Storage<V> *>(shared);
    const auto tile_b = [&](int tile) {
        return make_tensor(make_smem_ptr(storage.b[tile % STAGES]), typename V::LayoutB{});
    };
    const int tiles = (operands.k + V::tile_k - 1) / V::tile_k;
    if (threadIdx.x < STAGES) {
        storage.full[threadIdx.x].init(1);
        storage.empty[threadIdx.x].init(CONSUMERS);
    }
    cutlass::arch::fence_barrier_init();
    __syncthreads();

    if (threadIdx.x >= CONSUMERS) {
        const auto b = loader.get_tma_tensor(make_shape(n, operands.k));
        const bool is_leader = elect_one_sync();
        for (int tile = 0; is_leader && tile < tiles; tile++) {
            auto &full = storage.full[tile % STAGES];
            const auto from =
                local_tile(b, Shape<Int<TILE_N>, Int<V::tile_k>>{}, make_coord(blockIdx.y, tile));
            auto [source, destination] =
                tma_partition(loader, _0{}, Layout<_1>{}, group_modes<0, 2>(tile_b(tile)),
                              group_modes<0, 2>(from));
            storage.empty[tile % STAGES].wait(tile / STAGES % 2 ^ 1);
            full.arrive_and_expect_tx(sizeof storage.b[0]);
            copy(loader.with(reinterpret_cast<uint64_t &>(full)), source, destination);
        }
        return;
    }

    std::remove_extent_t<typename V::Op::CRegisters> sums[TILE_N / 2] = {};
    CUTE_NO_UNROLL
    for (int tile = 0; tile < tiles; tile++) {
        storage.full[tile % STAGES].wait(tile / STAGES % 2);
        multiply_tile(operands, tile * V::tile_k,
                      make_tensor(make_smem_ptr(storage.a), typename V::LayoutA{}), tile_b(tile),
                      sums);
        storage.empty[tile % STAGES].arrive();
    }
    CUTE_UNROLL
    for (int i = 0; i < TILE_N / 2; i++) {
        const int at = typename V::Traits::CLayout{}(threadIdx.x, i);
        const int row = blockIdx.x * TILE_M + at % TILE_M,
                  column = blockIdx.y * TILE_N + at / TILE_M;
        if (row < operands.m && column < n)
            c[row * n + column] = sums[i];
    }
}

#define DEFINE(name, ...)                                                                     \
    using name##_variant = Variant<__VA_ARGS__>;                                              \
    extern "C" __global__ void name(                                                          \
        const __grid_constant__ decltype(name##_variant::make_loader(0, 0, 0)) loader, int m, \
        int n, int k, const name##_variant::Element *a, const uint8_t *metadata,              \
        name##_variant::Sum *c) {                                                             \
        multiply<name##_variant>(loader, {a, metadata, m, k}, n, c);                          \
    }

#else

// The test passes the driver's function in, since it loads the driver afresh each time.
static decltype(&cuTensorMapEncodeTiled) encode;

extern "C" CUresult
cuTensorMapEncodeTiled(CUtensorMap *map, CUtensorMapDataType type, cuuint32_t rank, void *address,
                       const cuuint64_t *sizes, const cuuint64_t *strides, const cuuint32_t *box,
                       const cuuint32_t *steps, CUtensorMapInterleave interleave,
                       CUtensorMapSwizzle swizzle, CUtensorMapL2promotion promotion,
                       CUtensorMapFloatOOBfill fill) {
    return encode(map, type, rank, address, sizes, strides, box, steps, interleave, swizzle,
                  promotion, fill);
}

#define DEFINE(name, ...)                                                                     \
    extern "C" void name(decltype(encode) function, const void *b, int n, int k, void *out) { \
        using V = Variant<__VA_ARGS__>;                                                       \
        encode = function;                                                                    \
        const auto loader = V::make_loader(static_cast<const V::Element *>(b), n, k);         \
        memcpy(out, &loader, sizeof loader);                                                  \
    }

#endif

VARIANTS(DEFINE)
