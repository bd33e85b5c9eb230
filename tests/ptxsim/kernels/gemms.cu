// Six CUTLASS kernels, which are known to work on hardware. Each takes its sizes and pointers
// directly, since cudart cannot run on the simulated driver. HALF picks three of them.
#include <cutlass/gemm/device/gemm.h>
#include <cutlass/gemm/device/gemm_sparse.h>

using namespace cutlass;
using gemm::GemmShape;
using Row = layout::RowMajor;
using Column = layout::ColumnMajor;

template <class Sum> using Epilogue = epilogue::thread::LinearCombination<Sum, 1, Sum, Sum>;
using Swizzle = gemm::threadblock::GemmIdentityThreadblockSwizzle<>;

template <class Element, class LayoutA, class LayoutB, class Sum, class Arch, int depth>
using Dense = typename gemm::device::Gemm<Element, LayoutA, Element, LayoutB, Sum, Row, Sum,
                                          arch::OpClassTensorOp, Arch, GemmShape<64, 64, 2 * depth>,
                                          GemmShape<32, 32, 2 * depth>, GemmShape<16, 8, depth>,
                                          Epilogue<Sum>, Swizzle, 3>::GemmKernel;

template <class Element, class Sum, int depth>
using Sparse = typename gemm::device::SparseGemm<
    Element, Row, Element, Column, Sum, Row, Sum, arch::OpClassTensorOp, arch::Sm80,
    GemmShape<64, 64, 2 * depth>, GemmShape<32, 32, 2 * depth>, GemmShape<16, 8, depth>,
    Epilogue<Sum>, Swizzle, 3>::GemmKernel;

template <class Iterator> __device__ typename Iterator::TensorRef packed(void *data, int m, int n) {
    return {static_cast<typename Iterator::Element *>(data), Iterator::Layout::packed({m, n})};
}

template <class Kernel, class... Metadata>
__device__ void multiply(int m, int n, int k, void *a, void *b, void *c, Metadata... metadata) {
    // Beyond the edges CUTLASS reads stages that it never filled, and discards what comes of them.
    extern __shared__ int4 shared[];
    for (int i = threadIdx.x; i < sizeof(typename Kernel::SharedStorage) / 16; i += blockDim.x)
        shared[i] = {};
    __syncthreads();
    const auto output = packed<typename Kernel::Epilogue::OutputTileIterator>(c, m, n);
    const typename Kernel::Params parameters(
        {m, n, k}, {(m + 63) / 64, (n + 63) / 64, 1},
        packed<typename Kernel::Mma::IteratorA>(a, m, sizeof...(metadata) ? k / 2 : k),
        packed<typename Kernel::Mma::IteratorB>(b, k, n), output, output, metadata...);
    Kernel()(parameters, *reinterpret_cast<typename Kernel::SharedStorage *>(shared));
}

template <class Kernel>
__device__ void multiply_sparse(int m, int n, int k, void *a, void *b, void *c, void *metadata) {
    const int columns = k / 2 / Kernel::kElementsPerElementE;
    multiply<Kernel>(m, n, k, a, b, c,
                     packed<typename Kernel::Mma::IteratorE>(metadata, m, columns));
}

#define KERNEL(name) \
    extern "C" __global__ void name(int m, int n, int k, void *a, void *b, void *c, void *metadata)

#if HALF == 0
KERNEL(f16) {
    multiply<Dense<half_t, Row, Column, float, arch::Sm80, 16>>(m, n, k, a, b, c);
}

KERNEL(bf16_transposed) {
    multiply<Dense<bfloat16_t, Column, Row, float, arch::Sm80, 16>>(m, n, k, a, b, c);
}

KERNEL(s8) {
    multiply<Dense<int8_t, Row, Column, int, arch::Sm80, 32>>(m, n, k, a, b, c);
}
#else
KERNEL(e4m3) {
    multiply<Dense<float_e4m3_t, Row, Column, float, arch::Sm89, 32>>(m, n, k, a, b, c);
}

KERNEL(sparse_f16) {
    multiply_sparse<Sparse<half_t, float, 32>>(m, n, k, a, b, c, metadata);
}

KERNEL(sparse_s8) {
    multiply_sparse<Sparse<int8_t, int, 64>>(m, n, k, a, b, c, metadata);
}
#endif
