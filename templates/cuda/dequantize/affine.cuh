/* Dequantizes integers by the magic-number trick. A code placed in the mantissa of a power of two
 * gives that power plus the code, and one subtraction leaves the code less its zero point. Both
 * steps are exact. */

constexpr int SHARED_LUT_BYTES = 0;
constexpr int ZERO_CODE = OFFSETS ? 0 : 1 << (CODE_BITS - 1);
constexpr int MANTISSA_BITS = DEQUANTIZE_TYPE == F16 ? 10 : 7;

/* Without offsets, a code goes to the top of its byte, where flipping its top bit gives it a sign.
 */
constexpr int BYTE_POSITION = OFFSETS ? 0 : 8 - CODE_BITS;
constexpr int BYTE_ZERO = OFFSETS && CODE_BITS == 8 ? 128 : 0;

INLINE void fill_shared_lut(const Launch &, int) {}

INLINE float deferred_scale(const Launch &, int) {
    return W_OPERAND_TYPE == S8 ? power_of_two(-BYTE_POSITION) : 1;
}

/* The magic number, twice: the power of two in which mantissa bit `position` is worth 1. */
INLINE u32 magic(int position) {
    const int bias = DEQUANTIZE_TYPE == F16 ? 15 : 127;
    return ((bias + MANTISSA_BITS - position) << MANTISSA_BITS) * 0x00010001u;
}

/* The quad's position in its widest bit plane, if the code fits the mantissa there. That saves a
 * shift. */
INLINE int in_place_position(int quad) {
    const int width = CODE_BITS >= 4 ? CODE_BITS & 12 : 2, position = quad * width % 8;
    return position + CODE_BITS <= MANTISSA_BITS ? position : 0;
}

INLINE u32 dequantize_f16(const Codes &codes, int pair, int zero) {
    const int position = in_place_position(quad_of(pair));
    const u32 biased = CODE_BITS == 8 ? __byte_perm(magic(0), codes.words[quad_of(pair)],
                                                    k_half_of(pair) ? 0x1715 : 0x1614)
                                      : extract_pair(codes, pair, position, magic(position));
    if (OFFSETS != ZERO_POINTS)
        return subtract_pairs(F16, biased, magic(position) + (ZERO_CODE << position) * 0x00010001u);
    /* A zero point may need the whole mantissa, so it starts from magic(0) and is then moved to the
     * code's magic number. */
    u32 biased_zero = magic(0) + zero * 0x00010001u;
    if (position)
        biased_zero =
            subtract_pairs(F16, biased_zero, subtract_pairs(F16, magic(0), magic(position)));
    return subtract_pairs(F16, biased, biased_zero);
}

INLINE u32 broadcast_bf16(int value) {
    return __byte_perm(__float_as_uint((float)value), 0, 0x3232);
}

INLINE u32 dequantize_bf16(const Codes &codes, int pair, int zero) {
    u32 biased, biased_zero;
    int subtracted = ZERO_CODE;
    if (CODE_BITS == 8) {
        /* Only seven bits fit bf16's mantissa. The eighth chooses whether 128 or 256 is
         * subtracted. */
        const u32 word = codes.words[quad_of(pair)] >> k_half_of(pair) * 8;
        biased = lop3_and_xor(word, 0x007f007f, magic(0));
        biased_zero = lop3_and_xor(word, 0x00800080, magic(-1));
        subtracted = 128;
    } else {
        const int position = in_place_position(quad_of(pair));
        biased = extract_pair(codes, pair, position, magic(position));
        biased_zero = magic(position) + (ZERO_CODE << position) * 0x00010001u;
    }
    const u32 values = subtract_pairs(BF16, biased, biased_zero);
    if (OFFSETS == ZERO_POINTS || subtracted != ZERO_CODE)
        return subtract_pairs(BF16, values, broadcast_bf16(zero - subtracted));
    return values;
}

INLINE void dequantize_terms(const WeightTile &w_tile, int pair, u32 terms[1]) {
    const int zero = w_tile.scaling.zeros[n_half_of(pair)];
    terms[0] = DEQUANTIZE_TYPE == F16 ? dequantize_f16(w_tile.codes, pair, zero)
                                      : dequantize_bf16(w_tile.codes, pair, zero);
}

INLINE float2 dequantize_f32(const WeightTile &w_tile, int pair) {
    return widen_pair(F16,
                      dequantize_f16(w_tile.codes, pair, w_tile.scaling.zeros[n_half_of(pair)]));
}

/* A quad as signed bytes. With offsets, they are the codes less BYTE_ZERO. */
INLINE u32 dequantize_8bit(const WeightTile &w_tile, int quad) {
    return extract_quad(w_tile.codes, quad, BYTE_POSITION, OFFSETS && !BYTE_ZERO ? 0 : 0x80808080);
}
