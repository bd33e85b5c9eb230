/* Loads, stores and splits numbers. */

INLINE float load_as_float(int type, const u8 *values, i64 index) {
    if (type == F32)
        return ((const float *)values)[index];
    return widen_pair(type, ((const u16 *)values)[index]).x;
}

INLINE void store_float(int type, u8 *values, int index, float value) {
    if (type == F32)
        ((float *)values)[index] = value;
    else
        ((u16 *)values)[index] = (u16)narrow_pair(type, value, 0);
}

INLINE bool is_aligned(const u8 *address, int bytes) {
    return (u64)address % bytes == 0;
}

INLINE float power_of_two(int exponent) {
    return __uint_as_float((127 + exponent) << 23);
}

/* The power of two at or below the magnitude. */
INLINE float binade(float value) {
    return __uint_as_float(__float_as_uint(value) & 0x7f800000);
}

/* Adding this to a float below 2^22 rounds it to the nearest even integer, which the sum's low bits
 * then hold. */
constexpr float ROUNDING_MAGIC = 0x1.8p23f;

/* mma takes 16-bit operands, so a wider value is split into a sum of `count` terms, largest first,
 * as 3xTF32 does. Three bf16 hold any f32; they are truncated, since rounding up could overflow.
 * Two f16 hold 22 bits of a value between 2^-3 and 2^15. */
template <int count> INLINE void split_pair(int type, float2 values, u32 terms[count]) {
    UNROLL
    for (int i = 0; i < count; i++) {
        terms[i] = type == F16
                       ? narrow_pair(F16, values.x, values.y)
                       : __byte_perm(__float_as_uint(values.x), __float_as_uint(values.y), 0x7632);
        const float2 term = widen_pair(type, terms[i]);
        values = {values.x - term.x, values.y - term.y};
    }
}
