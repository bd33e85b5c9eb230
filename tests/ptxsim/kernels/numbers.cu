// Functions of three words, compiled both for the host and for the device. The host's compiler, the
// host versions in NVIDIA's headers and CUTLASS's scalar types are the references for what the
// device's versions do with PTX.
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp8.h>
#include <cutlass/array.h>
#include <cutlass/numeric_types.h>
#include <math.h>
#include <string.h>

using u32 = uint32_t;
using u64 = uint64_t;
#define BOTH static inline __host__ __device__

#ifdef __CUDACC__
#include <cutlass/numeric_conversion.h>
#define EITHER(device, host) (device)
#define FUNCTION(name, ...)                                                        \
    extern "C" __global__ void name(const u32 *inputs, u64 *outputs) {             \
        const u32 i = blockIdx.x * blockDim.x + threadIdx.x;                       \
        const u32 a = inputs[3 * i], b = inputs[3 * i + 1], c = inputs[3 * i + 2]; \
        outputs[i] = bits(__VA_ARGS__);                                            \
    }
#else
#define EITHER(device, host) (host)
#define FUNCTION(name, ...)                                                            \
    extern "C" void name(const u32 *inputs, u64 *outputs, int count) {                 \
        for (int i = 0; i < count; i++) {                                              \
            const u32 a = inputs[3 * i], b = inputs[3 * i + 1], c = inputs[3 * i + 2]; \
            outputs[i] = bits(__VA_ARGS__);                                            \
        }                                                                              \
    }
#endif

template <class To, class From> BOTH To as(From from) {
    To to = {};
    memcpy(&to, &from, sizeof to < sizeof from ? sizeof to : sizeof from);
    return to;
}

// NaNs are not told apart.
template <class Value> BOTH u64 bits(Value value) {
    return as<u64>(value);
}
BOTH u64 bits(float value) {
    return value != value ? 0x7fffffff : as<u32>(value);
}
BOTH u64 bits(double value) {
    return value != value ? 1 : as<u64>(value);
}
BOTH u64 bits(float2 pair) {
    return bits(pair.x) | bits(pair.y) << 32;
}
BOTH u64 bits(__half2 pair) {
    return bits(__half22float2(pair));
}
BOTH u64 bits(__nv_bfloat162 pair) {
    return bits(__bfloat1622float2(pair));
}

BOTH float f(u32 word) {
    return as<float>(word);
}
BOTH __half2 h2(u32 word) {
    return as<__half2>(word);
}
BOTH __nv_bfloat162 b2(u32 word) {
    return as<__nv_bfloat162>(word);
}
BOTH u64 wide(u32 high, u32 low) {
    return u64(high) << 32 | low;
}
BOTH float moderate(u32 word) {
    return float(int(word)) * 0x1p-22f;
}

FUNCTION(add_multiply, a *b + c - (a ^ ~b))
FUNCTION(multiply_wide, int64_t(int(a)) * int(b) + u64(b) * c)
FUNCTION(multiply_high, wide(u64(a) * b >> 32, int64_t(int(a)) * int(c) >> 32))
FUNCTION(multiply_64, wide(a, b) * wide(c, a) - wide(b, c))
FUNCTION(multiply_high_64, EITHER(__umul64hi(wide(a, b), wide(c, a)),
                                  u64((unsigned __int128)wide(a, b) * wide(c, a) >> 64)))
FUNCTION(divide, wide(a / (b >> c % 32 | 1), a % (c | 1)))
FUNCTION(divide_signed, wide(int(a | 1) / int(b | 1), int(a | 1) % (int(c) >> 20 | 1)))
FUNCTION(divide_64, int64_t(wide(a, b | 1)) / int(c | 1) + wide(a, c) % (wide(b >> 8, a) | 1))
FUNCTION(divide_by_constants, wide(a / 7 + int(b) % 1000, short(c) / 3 + uint16_t(c) % 9))
FUNCTION(shorts, short(short(a) * short(b) + (short(c) >> a % 16) + (uint16_t(b) >> c % 16)))
FUNCTION(extend, int64_t(int8_t(a)) + int64_t(short(b)) * 3 + (int64_t(int(c)) << 9))
FUNCTION(extremes, wide(int(a) < int(b) ? a : b, (b > c ? b : c) + abs(int(a | 1))))
FUNCTION(extremes_64, int64_t(wide(a, b)) > int64_t(wide(c, a)) ? wide(a, b) : -wide(c, a))
FUNCTION(shifts, wide(a << c % 32 ^ b >> c % 31, int(a) >> b % 32))
FUNCTION(shifts_64, wide(a, b) << c % 64 ^ wide(b, a) >> c % 63 ^ int64_t(wide(a, c)) >> b % 64)
FUNCTION(funnels,
         EITHER(wide(__funnelshift_l(a, b, c), __funnelshift_rc(a, b, c % 40)),
                wide(wide(b, a) << c % 32 >> 32, wide(b, a) >> (c % 40 < 32 ? c % 40 : 32))))
FUNCTION(fields, wide(a >> 5 & 0x3ff, int(b << 7) >> 20) + ((wide(a, c) >> 29) & 0xff))
FUNCTION(counts, EITHER(wide(__popc(a) + 64 * __clz(b | 1), __ffs(c) + 64 * __popcll(wide(a, b))),
                        wide(__builtin_popcount(a) + 64 * __builtin_clz(b | 1),
                             __builtin_ffs(c) + 64 * __builtin_popcountll(wide(a, b)))))

FUNCTION(float_sums, float2{f(a) + f(b), f(a) - f(c)})
FUNCTION(float_products, float2{f(a) * f(b), fmaf(moderate(a), moderate(b), moderate(c))})
FUNCTION(float_quotients, float2{f(a) / f(b), 1 / f(c)})
FUNCTION(float_signs, float2{sqrtf(fabsf(f(a))), copysignf(f(b), -moderate(c))})
FUNCTION(float_extremes,
         float2{fminf(f(a | 1 << 22), moderate(b)), fmaxf(moderate(a), moderate(c))})
FUNCTION(float_order, (f(a) < f(b)) + 2 * !(f(a) >= f(c)) + 4 * (f(b) != f(c)) + 8 * !!isinf(f(a)) +
                          16 * !!isnan(f(b)) + 32 * !!isfinite(f(c)))
FUNCTION(float_rounding, float2{rintf(moderate(a & ~0x1fffff)), floorf(f(b)) + ceilf(moderate(c))})
FUNCTION(float_to_integer,
         wide(int(moderate(a)), int(rintf(moderate(b)))) + int64_t(moderate(c) * 0x1p40f))
FUNCTION(integer_to_float, float2{float(a) + float(short(c)), float(int64_t(wide(a, b)))})
FUNCTION(doubles, fma(double(f(a)), as<double>(wide(b, c)), 1 / double(int(c))))
FUNCTION(double_to_float, float(as<double>(wide(a & 0x8fffffff | 0x30000000, b))))

FUNCTION(half_add, __hadd2(h2(a), h2(b)))
FUNCTION(half_subtract, __hsub2(h2(a), h2(b)))
FUNCTION(half_multiply, __hmul2(h2(a), __hneg2(h2(b))))
FUNCTION(half_extremes, __hmax2(__hmin2(h2(a), h2(b)), __habs2(h2(c))))
FUNCTION(half_order, __hlt(h2(a).x, h2(b).x) + 2 * __hgeu(h2(a).y, h2(c).y))
FUNCTION(half_nearest, __floats2half2_rn(f(a), moderate(b) * 0x1p-20f))
FUNCTION(half_directed, __half2(__float2half_rz(f(a)), __float2half_ru(f(b))))
FUNCTION(half_integers,
         __half2(__int2half_rn(int(a) >> b % 32), __int2half_rd(__half2int_rz(h2(c).x))))
FUNCTION(bfloat_add, __hadd2(b2(a), b2(b)))
FUNCTION(bfloat_subtract, __hsub2(b2(a), b2(b)))
FUNCTION(bfloat_multiply, __hmul2(b2(a), b2(b)))
FUNCTION(bfloat_nearest, __floats2bfloat162_rn(f(a), f(b)))
FUNCTION(bfloat_directed, __nv_bfloat162(__float2bfloat16_rz(f(a)), __float2bfloat16_rd(f(b))))

BOTH __half2 from_fp8(u32 pair, __nv_fp8_interpretation_t kind) {
    return __nv_cvt_fp8x2_to_halfraw2(pair, kind);
}

FUNCTION(from_e4m3, from_fp8(a, __NV_E4M3))
FUNCTION(from_e5m2, from_fp8(a, __NV_E5M2))
FUNCTION(to_e4m3, __nv_cvt_float2_to_fp8x2({f(a), __low2float(h2(b))}, __NV_SATFINITE, __NV_E4M3))
FUNCTION(to_e5m2, __nv_cvt_float2_to_fp8x2({f(a), __low2float(h2(b))}, __NV_SATFINITE, __NV_E5M2))
FUNCTION(half_to_e4m3, __nv_cvt_halfraw2_to_fp8x2(h2(a), __NV_SATFINITE, __NV_E4M3))

// On the device these are made of lop3, prmt, dp4a and packed half arithmetic.
template <class To, class From, int count> BOTH u64 converted(u32 word, u32 part) {
    using namespace cutlass;
    const auto from = as<Array<From, count>>(word);
    Array<To, count> to;
#ifdef __CUDACC__
    to = NumericArrayConverter<To, From, count>()(from);
#else
    for (int index = 0; index < count; index++)
        to[index] = To(float(int(From(from[index]))));
#endif
    return reinterpret_cast<const u64 *>(&to)[part % (sizeof to / 8)];
}

FUNCTION(s4_to_half, converted<cutlass::half_t, cutlass::int4b_t, 8>(a, b))
FUNCTION(u4_to_half, converted<cutlass::half_t, cutlass::uint4b_t, 8>(a, b))
FUNCTION(s4_to_bfloat, converted<cutlass::bfloat16_t, cutlass::int4b_t, 8>(a, b))
FUNCTION(s4_to_e4m3, converted<cutlass::float_e4m3_t, cutlass::int4b_t, 8>(a, b))
FUNCTION(s4_to_float, converted<float, cutlass::int4b_t, 8>(a, b))
FUNCTION(s8_to_half, converted<cutlass::half_t, int8_t, 4>(a, b))
FUNCTION(u8_to_half, converted<cutlass::half_t, uint8_t, 4>(a, b))
FUNCTION(s8_to_bfloat, converted<cutlass::bfloat16_t, int8_t, 4>(a, b))
FUNCTION(s8_to_float, converted<float, int8_t, 4>(a, b))

// Lanes part and meet again in loops, and index a local array and a constant one.
BOTH u32 wander(u32 a, u32 b, u32 c) {
    static const short steps[] = {3, -5, 700, 11, -13, 17, 19};
    u32 seen[16];
    for (u32 index = 0; index < 16; index++)
        seen[index] = b + index;
    for (u32 round = 0; round < c % 23; round++) {
        if (a % 5 == 0)
            break;
        while (a % 2 == 0)
            a /= 2;
        seen[a % 16] += steps[b % 7];
        if (seen[b % 16] % 3 == 0)
            continue;
        a = 3 * a + 1, b += seen[round % 16];
    }
    return a ^ seen[c % 16];
}

FUNCTION(divergence, wander(a, b, c))
