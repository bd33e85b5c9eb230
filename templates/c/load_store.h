/* Loads and stores f32, f16 and bf16, a vector or part of one at a time. */

enum { F32, F16, BF16 };

INLINE i64 size_of_type(int type) {
    return type == F32 ? 4 : 2;
}

INLINE vf32 load_vector(int type, const void *address) {
    if (type == F32)
        return UNALIGNED(vf32, address);
    const lane_halves halves = UNALIGNED(lane_halves, address);
    return type == F16 ? from_f16(halves) : (vf32)(__builtin_convertvector(halves, vu32) << 16);
}

/* Both round to nearest even. */
INLINE vi32 round_to_bf16(vf32 values) {
    const vu32 bits = (vu32)values, rounded = (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
    return select_ints(magnitude_bits(values) > 0x7f800000, splat_int(0x7fc0), (vi32)rounded);
}

INLINE vi32 round_to_f16(vf32 values) {
    const vi32 bits = magnitude_bits(values), capped = min_ints(bits, (vi32)splat(65536));
    const vi32 normal = (capped - ((127 - 15) << 23) + 0xfff + (capped >> 13 & 1)) >> 13;
    const vi32 subnormal = (vi32)((vf32)capped + 0.5f) - (vi32)splat(0.5f);
    const vi32 finite = select_ints(bits < (vi32)splat(0x1p-14f), subnormal, normal);
    return finite | ((bits > 0x7f800000) & 0x200) | ((vi32)values >> 16 & 0x8000);
}

INLINE void store_vector(int type, void *address, vf32 values) {
    if (type == F32)
        UNALIGNED(vf32, address) = values;
    else
        UNALIGNED(lane_halves, address) = __builtin_convertvector(
            type == F16 ? round_to_f16(values) : round_to_bf16(values), lane_halves);
}

static __attribute__((unused, noinline)) void copy_bytes(void *to, const void *from, i64 count) {
    ROLLED
    for (i64 i = 0; i < count; i++)
        ((volatile u8 *)to)[i] = ((const u8 *)from)[i]; /* volatile, or this becomes memcpy */
}

/* A vector's first `count` bytes. Nothing after them is touched, and the rest is zero. */
INLINE vu8 load_first_bytes(const void *address, i64 count) {
    if (count >= 4 * LANES)
        return UNALIGNED(vu8, address);
    vu8 padded = {0};
    copy_bytes(&padded, address, count);
    return padded;
}

/* Elements index to index + LANES - 1 of an array of `length`. Those past its end load as zero. */
INLINE vf32 load_partial(int type, const void *array, i64 index, i64 length) {
    const u8 *address = (const u8 *)array + index * size_of_type(type);
    if (__builtin_expect(index + LANES <= length, 1))
        return load_vector(type, address);
    const vu8 padded = load_first_bytes(address, (length - index) * size_of_type(type));
    return load_vector(type, &padded);
}

INLINE void store_partial(int type, void *array, i64 index, i64 length, vf32 values) {
    u8 *address = (u8 *)array + index * size_of_type(type);
    if (__builtin_expect(index + LANES <= length, 1)) {
        store_vector(type, address, values);
        return;
    }
    vu8 padded;
    store_vector(type, &padded, values);
    copy_bytes(address, &padded, (length - index) * size_of_type(type));
}
