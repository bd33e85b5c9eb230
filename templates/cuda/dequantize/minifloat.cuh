/* Dequantizes floats of 4 to 8 bits. With its exponent and mantissa aligned to those of a 16-bit
 * float, a code has its own value but for the difference in bias, subnormals included. */

constexpr int SHARED_LUT_BYTES = 0;
constexpr int BIAS = (1 << (EXPONENT_BITS - 1)) - 1;
constexpr int POSITION = (DEQUANTIZE_TYPE == F16 ? 10 : 7) - (CODE_BITS - 1 - EXPONENT_BITS);
constexpr int SIGN_POSITION = POSITION + CODE_BITS - 1;

INLINE void fill_shared_lut(const Launch &, int) {}

/* The difference from f16's bias can wait for the epilogue. That from bf16's would make the
 * products underflow. */
INLINE float deferred_scale(const Launch &, int) {
    return DEQUANTIZE_TYPE == F16 && size_of(W_OPERAND_TYPE) > 1 ? power_of_two(15 - BIAS) : 1;
}

/* Moves each field's sign up to what will be bit 15. */
INLINE u32 move_signs(u32 fields, u32 signs) {
    return fields + (fields & signs) * ((1u << (15 - SIGN_POSITION)) - 1);
}

INLINE u32 align_fields(const Codes &codes, int pair) {
    if (POSITION < 8)
        return move_signs(extract_pair(codes, pair, POSITION, 0), 0x00010001u << SIGN_POSITION);
    /* These need only the high byte, so a whole quad is done at once. */
    const u32 fields = extract_quad(codes, quad_of(pair), POSITION % 8, 0);
    const u32 quad = move_signs(fields, 0x01010101u << SIGN_POSITION % 8);
    return __byte_perm(quad, 0, k_half_of(pair) ? 0x3414 : 0x2404);
}

INLINE void dequantize_terms(const WeightTile &w_tile, int pair, u32 terms[1]) {
    const u32 rebias = ((254 - BIAS) << 7) * 0x00010001u,
              aligned = align_fields(w_tile.codes, pair);
    terms[0] = DEQUANTIZE_TYPE == F16 ? aligned : fma_bf16_pairs(aligned, rebias, 0);
}

INLINE float2 dequantize_f32(const WeightTile &w_tile, int pair) {
    const float2 values = widen_pair(DEQUANTIZE_TYPE, align_fields(w_tile.codes, pair));
    const float rebias = DEQUANTIZE_TYPE == F16 ? 1 : power_of_two(127 - BIAS);
    return {values.x * rebias, values.y * rebias};
}

INLINE u32 dequantize_8bit(const WeightTile &w_tile, int quad) {
    return w_tile.codes.words[quad];
}
