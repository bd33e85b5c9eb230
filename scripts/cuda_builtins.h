/* Declares what NVRTC provides with no header, so that clang-tidy can read the CUDA kernels. The
 * toolkit's own headers are too new for it. */
#define __host__ __attribute__((host))
#define __device__ __attribute__((device))
#define __global__ __attribute__((global))
#define __shared__ __attribute__((shared))
#define __grid_constant__
#define __forceinline__ inline
#define __align__(bytes) __attribute__((aligned(bytes)))
#define __launch_bounds__(...) __attribute__((launch_bounds(__VA_ARGS__)))

template <typename T> struct two {
    T x, y;
};
template <typename T> struct four {
    T x, y, z, w;
};
using int2 = two<int>;
using uint2 = two<unsigned>;
using float2 = two<float>;
using uint4 = four<unsigned>;
using float4 = four<float>;

extern const __device__ two<unsigned> threadIdx, blockIdx, gridDim;

template <typename T> __device__ T min(T a, T b);
template <typename T> __device__ T max(T a, T b);
template <typename T> __device__ T __ldg(const T *address);
template <typename T> __device__ T __ldcg(const T *address);
template <typename T> __device__ T __shfl_sync(unsigned lanes, T value, int from, int width = 32);
template <typename T> __device__ T __shfl_xor_sync(unsigned lanes, T value, int distance);
__device__ void __syncwarp();
__device__ unsigned long __cvta_generic_to_shared(const void *address);
__device__ void *__cvta_shared_to_generic(unsigned long address);
__device__ unsigned __byte_perm(unsigned low, unsigned high, unsigned selector);
__device__ unsigned __funnelshift_r(unsigned low, unsigned high, unsigned distance);
__device__ unsigned __float_as_uint(float value);
__device__ int __float_as_int(float value);
__device__ float __uint_as_float(unsigned bits);
__device__ float __int_as_float(int bits);
__device__ bool isnan(float value);
__device__ float __fadd_rn(float a, float b);
__device__ float __fmul_rn(float a, float b);
__device__ float fmaf(float a, float b, float addend);
__device__ float fminf(float a, float b);
__device__ float fmaxf(float a, float b);
__device__ void *memcpy(void *to, const void *from, unsigned long size);
