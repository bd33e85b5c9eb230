/* The AVX-512 and AVX-VNNI builtins that templates/c/isa uses, made of AVX2's. Behind this, a
 * kernel's own source runs where neither a CPU nor qemu has them. That proves its logic, and not
 * its object. tests/templates/stand_in_check.c holds each of these to SIMDe. */

#define STAND_IN static inline __attribute__((always_inline, unused))
#define BYTES(count) __attribute__((vector_size(count)))
typedef char chars_256 BYTES(32);
typedef char chars_512 BYTES(64);
typedef short shorts_128 BYTES(16);
typedef short shorts_256 BYTES(32);
typedef short shorts_512 BYTES(64);
typedef unsigned short words_256 BYTES(32);
typedef unsigned char bytes_512 BYTES(64);
typedef unsigned short words_512 BYTES(64);
typedef int ints_256 BYTES(32);
typedef int ints_512 BYTES(64);
typedef float floats_256 BYTES(32);
typedef float floats_512 BYTES(64);

#define LOW(type, v) \
    (type) __builtin_shufflevector((ints_512)(v), (ints_512)(v), 0, 1, 2, 3, 4, 5, 6, 7)
#define HIGH(type, v) \
    (type) __builtin_shufflevector((ints_512)(v), (ints_512)(v), 8, 9, 10, 11, 12, 13, 14, 15)

STAND_IN ints_512 joined(ints_256 low, ints_256 high) {
    return __builtin_shufflevector(low, high, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15);
}

#define BY_HALVES(builtin, a_type, a, b_type, b)              \
    joined((ints_256)builtin(LOW(a_type, a), LOW(b_type, b)), \
           (ints_256)builtin(HIGH(a_type, a), HIGH(b_type, b)))

STAND_IN chars_512 shuffle_512(chars_512 table, chars_512 indices) {
    return (chars_512)BY_HALVES(__builtin_ia32_pshufb256, chars_256, table, chars_256, indices);
}

STAND_IN shorts_512 pairs_512(chars_512 a, chars_512 b) {
    return (shorts_512)BY_HALVES(__builtin_ia32_pmaddubsw256, chars_256, a, chars_256, b);
}

STAND_IN unsigned long long top_bits_512(chars_512 bytes) {
    const unsigned low = (unsigned)__builtin_ia32_pmovmskb256(LOW(chars_256, bytes));
    const unsigned high = (unsigned)__builtin_ia32_pmovmskb256(HIGH(chars_256, bytes));
    return (unsigned long long)high << 32 | low;
}

STAND_IN ints_512 round_512(floats_512 floats) {
    return joined(__builtin_ia32_cvtps2dq256(LOW(floats_256, floats)),
                  __builtin_ia32_cvtps2dq256(HIGH(floats_256, floats)));
}

STAND_IN shorts_512 pack_ints_512(ints_512 a, ints_512 b) {
    return (shorts_512)BY_HALVES(__builtin_ia32_packssdw256, ints_256, a, ints_256, b);
}

STAND_IN chars_512 pack_shorts_512(shorts_512 a, shorts_512 b) {
    return (chars_512)BY_HALVES(__builtin_ia32_packsswb256, shorts_256, a, shorts_256, b);
}

/* These two are only for the exponents of normal floats. -127 stands for that of zero, and 128 for
 * that of a NaN. */
STAND_IN floats_512 exponents_512(floats_512 floats) {
    return __builtin_convertvector(((ints_512)floats >> 23 & 0xff) - 127, floats_512);
}

STAND_IN floats_512 scale_512(floats_512 floats, floats_512 exponents) {
    const ints_512 biased = __builtin_convertvector(exponents, ints_512) + 127;
    return floats * (floats_512)(biased << 23 | (biased == 255));
}

/* Out of line, as dot_256 is. */
static __attribute__((noinline, unused, const)) floats_512 look_up_512(floats_512 low,
                                                                       ints_512 indices,
                                                                       floats_512 high) {
    floats_512 entries = {0};
    for (int i = 0; i < 16; i++)
        entries[i] = (indices[i] & 16 ? high : low)[indices[i] & 15];
    return entries;
}

STAND_IN floats_512 convert_512(shorts_256 h) {
    const shorts_128 low = __builtin_shufflevector(h, h, 0, 1, 2, 3, 4, 5, 6, 7);
    const shorts_128 high = __builtin_shufflevector(h, h, 8, 9, 10, 11, 12, 13, 14, 15);
    return (floats_512)joined((ints_256)__builtin_ia32_vcvtph2ps256(low),
                              (ints_256)__builtin_ia32_vcvtph2ps256(high));
}

/* Out of line, since kernels have hundreds, and would take long to compile. */
static __attribute__((noinline, unused, const)) ints_256 dot_256(ints_256 sums, ints_256 a,
                                                                 ints_256 b) {
    const shorts_256 even = (shorts_256)((words_256)b << 8) >> 8, odd = (shorts_256)b >> 8;
    return sums + __builtin_ia32_pmaddwd256((shorts_256)a & 0xff, even) +
           __builtin_ia32_pmaddwd256((shorts_256)((words_256)a >> 8), odd);
}

STAND_IN ints_512 dot_512(ints_512 sums, ints_512 a, ints_512 b) {
    return joined(dot_256(LOW(ints_256, sums), LOW(ints_256, a), LOW(ints_256, b)),
                  dot_256(HIGH(ints_256, sums), HIGH(ints_256, a), HIGH(ints_256, b)));
}

static __attribute__((noinline, unused, const)) ints_512 dot_shorts_512(ints_512 sums, ints_512 a,
                                                                        ints_512 b) {
    return sums + BY_HALVES(__builtin_ia32_pmaddwd256, shorts_256, a, shorts_256, b);
}

/* isa/avx512-bf16.h is assembly, so the functions from here on replace that file whole. */

STAND_IN floats_512 flushed(ints_512 bits) {
    return (floats_512)(bits & ((bits & 0x7f800000) != 0));
}

static __attribute__((noinline, unused, const)) floats_512 dot_bf16(floats_512 sums, words_512 a,
                                                                    words_512 b) {
    const floats_512 odd = flushed((ints_512)a & ~0xffff) * flushed((ints_512)b & ~0xffff);
    const floats_512 even = flushed((ints_512)a << 16) * flushed((ints_512)b << 16);
    return flushed((ints_512)(flushed((ints_512)(sums + odd)) + even));
}

static __attribute__((noinline, unused, const)) bytes_512 permute_two_tables_where(
    unsigned long long mask, bytes_512 low, bytes_512 high, bytes_512 indices) {
    for (int i = 0; i < 64; i++)
        if (mask >> i & 1)
            indices[i] = (indices[i] & 64 ? high : low)[indices[i] & 63];
    return indices;
}

STAND_IN words_512 subtract_saturating(words_512 a, words_512 b) {
    return (a - b) & (words_512)(a > b);
}

STAND_IN bytes_512 permute_two_tables(bytes_512 low, bytes_512 high, bytes_512 indices) {
    return permute_two_tables_where(~0ull, low, high, indices);
}

STAND_IN bytes_512 permute_bytes(bytes_512 table, bytes_512 indices) {
    return permute_two_tables(table, table, indices);
}

#ifndef ONLY_FUNCTIONS
#define __AVXVNNI__ 1
#define __AVX512BW__ 1
#define __AVX512VNNI__ 1
#define __asm__(...) (void)0 /* no register could hold what is pinned */
#define __builtin_ia32_pshufb512 shuffle_512
#define __builtin_ia32_cvtb2mask512 top_bits_512
#define __builtin_ia32_pmaddubsw512 pairs_512
#define __builtin_ia32_permvarsf512(floats, indices) look_up_512(floats, indices, floats)
#define __builtin_ia32_vpermi2varps512 look_up_512
#define __builtin_ia32_packssdw512 pack_ints_512
#define __builtin_ia32_packsswb512 pack_shorts_512
#define __builtin_ia32_cvtps2dq512_mask(floats, ...) round_512(floats)
#define __builtin_ia32_getexpps512_mask(floats, ...) exponents_512(floats)
#define __builtin_ia32_scalefps512_mask(floats, exponents, ...) scale_512(floats, exponents)
#define __builtin_ia32_vcvtph2ps512_mask(halves, others, mask, rounding) \
    ((void)sizeof(char[(mask) == 0xffff ? 1 : -1]), convert_512(halves))
#define __builtin_ia32_vpdpbusd256 dot_256
#define __builtin_ia32_vpdpbusd512 dot_512
#define __builtin_ia32_vpdpwssds512 dot_shorts_512
#endif
