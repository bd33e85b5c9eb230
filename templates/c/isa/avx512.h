/* AVX-512 with VNNI. isa/portable.h says what each primitive means. */
#if !defined(__AVX512BW__) || !defined(__AVX512VNNI__)
#error "this kernel needs AVX-512 with VNNI: compile it with the flags at the head of its source"
#endif

typedef char raw_bytes __attribute__((vector_size(64)));
typedef i16 raw_halves __attribute__((vector_size(32)));

#define VALUE_BARRIER(vector) __asm__("" : "+v"(vector))

/* A mask and a rounding mode that change nothing. gcc has most builtins only in masked form, and
 * those that take a rounding mode have a signed mask. */
#define ALL_LANES 0xffff
#if defined(__clang__)
#define ALL_LANES_ROUNDED ALL_LANES
#else
#define ALL_LANES_ROUNDED (-1)
#endif
#define CURRENT_ROUNDING 4

INLINE vf32 multiply_add(vf32 a, vf32 b, vf32 sum) {
#if __has_builtin(__builtin_elementwise_fma)
    return __builtin_elementwise_fma(a, b, sum);
#else
    return __builtin_ia32_vfmaddps512_mask(a, b, sum, ALL_LANES_ROUNDED, CURRENT_ROUNDING);
#endif
}

INLINE vf32 from_f16(lane_halves halves) {
    return __builtin_ia32_vcvtph2ps512_mask((raw_halves)halves, splat(0), ALL_LANES_ROUNDED,
                                            CURRENT_ROUNDING);
}

#define SHUFFLE_WRAPS 1
INLINE vu8 shuffle_bytes(vu8 table, vu8 indices) {
#if defined(__clang__)
    return (vu8)__builtin_ia32_pshufb512((raw_bytes)table, (raw_bytes)indices);
#else
    return (vu8)__builtin_ia32_pshufb512_mask((raw_bytes)table, (raw_bytes)indices, (raw_bytes){0},
                                              ~0ull);
#endif
}

/* In place of pick_from_four(), since broadcasting 16 bytes to 64 is slow. */
INLINE vf32 pick_from_sixteen(vf32 floats, vi32 positions) {
#if defined(__clang__)
    return __builtin_ia32_permvarsf512(floats, positions);
#else
    return __builtin_shuffle(floats, positions);
#endif
}

/* For dequantize/lut_permute.h. An index's low five bits pick from `low` and `high` together. */
INLINE vf32 permute_floats(vf32 low, vf32 high, vi32 indices) {
#if defined(__clang__)
    return __builtin_ia32_vpermi2varps512(low, indices, high);
#else
    return __builtin_shuffle(low, high, indices);
#endif
}

/* For microkernel/int8_winograd.h. Bit i is the top bit of byte i. */
INLINE u64 movemask(vi8 bytes) {
    return __builtin_ia32_cvtb2mask512((raw_bytes)bytes);
}

/* For microkernel/int8_scaling.h. Together they multiply by a power of two, or by zero or infinity,
 * without using a multiply pipe. */
INLINE vf32 exponents_of(vf32 powers) {
    return __builtin_ia32_getexpps512_mask(powers, splat(0), ALL_LANES_ROUNDED, CURRENT_ROUNDING);
}

INLINE vf32 scale_by_exponents(vf32 values, vf32 exponents) {
    return __builtin_ia32_scalefps512_mask(values, exponents, splat(0), ALL_LANES_ROUNDED,
                                           CURRENT_ROUNDING);
}

/* For pack_x/int8.h. Rounds to nearest even, and saturates. */
#define HAS_ROUND_TO_BYTES 1
INLINE vi8 round_to_bytes(const vf32 values[4]) {
    vi32 ints[4];
    UNROLL
    for (int i = 0; i < 4; i++)
        ints[i] = __builtin_ia32_cvtps2dq512_mask(values[i], (vi32){0}, ALL_LANES_ROUNDED,
                                                  CURRENT_ROUNDING);
#if defined(__clang__)
    const vi32 quads = (vi32)__builtin_ia32_packsswb512(
        __builtin_ia32_packssdw512(ints[0], ints[1]), __builtin_ia32_packssdw512(ints[2], ints[3]));
#else
    const vi32 quads = (vi32)__builtin_ia32_packsswb512_mask(
        __builtin_ia32_packssdw512_mask(ints[0], ints[1], (vi16){0}, ~0u),
        __builtin_ia32_packssdw512_mask(ints[2], ints[3], (vi16){0}, ~0u), (raw_bytes){0}, ~0ull);
#endif
    return (vi8)__builtin_shufflevector(quads, quads, 0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7,
                                        11, 15);
}

/* There is no vpsignb this wide. For a constant 64, this is one logic operation and a mask. */
INLINE vi8 apply_sign(vi8 values, vi8 signs) {
    const vi8 flips = values ^ (vi8)(-(vu8)values);
    return (values ^ (flips & signs >> 7)) & (signs != 0);
}

INLINE vu8 abs_bytes(vi8 values) {
#if defined(__clang__)
    return (vu8)__builtin_elementwise_abs(values);
#else
    return (vu8)__builtin_ia32_pabsb512_mask((raw_bytes)values, (raw_bytes){0}, ~0ull);
#endif
}

INLINE vi16 multiply_pairs(vu8 a, vi8 b) {
#if defined(__clang__)
    return __builtin_ia32_pmaddubsw512((raw_bytes)a, (raw_bytes)b);
#else
    return __builtin_ia32_pmaddubsw512_mask((raw_bytes)a, (raw_bytes)b, (vi16){0}, ~0u);
#endif
}

INLINE vi32 dot_bytes(vi32 sums, vu8 weights, vi8 x) {
#if defined(__clang__)
    return __builtin_ia32_vpdpbusd512(sums, (vi32)weights, (vi32)x);
#else
    return __builtin_ia32_vpdpbusd_v16si(sums, (vi32)weights, (vi32)x);
#endif
}

/* For microkernel/int16.h, as in isa/avx2.h. No sum saturates, but LLVM would split the plain
 * instruction into a multiply and an add. */
INLINE vi32 dot_halves(vi32 sums, vi16 a, vi16 b) {
#if defined(__clang__)
    return __builtin_ia32_vpdpwssds512(sums, (vi32)a, (vi32)b);
#else
    return __builtin_ia32_vpdpwssds_v16si(sums, (vi32)a, (vi32)b);
#endif
}
