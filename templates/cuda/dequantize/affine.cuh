/* Integers. A code dropped into the mantissa of a power of two makes that power plus the code, and
 * one subtraction leaves the code less its zero. Both steps are exact. */

constexpr int TABLE_BYTES = 0;
constexpr int ZERO_CODE = OFFSETS ? 0 : 1 << (CODE_BITS - 1);
constexpr int MANTISSA_BITS = HALF_TYPE == F16 ? 10 : 7;

/* Without offsets, a code goes to the top of its byte, where flipping its top bit gives it a sign.
 */
constexpr int BYTE_POSITION = OFFSETS ? 0 : 8 - CODE_BITS;
constexpr int BYTE_ZERO = OFFSETS && CODE_BITS == 8 ? 128 : 0;

INLINE void fill_table(const Launch &, int) {}

INLINE float value_unit(const Launch &, int) {
    return WEIGHT_TYPE == S8 ? power_of_two(-BYTE_POSITION) : 1;
}

/* A pair of the power of two in which bit `position` is worth 1. */
INLINE u32 carrier(int position) {
    const int bias = HALF_TYPE == F16 ? 15 : 127;
    return ((bias + MANTISSA_BITS - position) << MANTISSA_BITS) * 0x00010001u;
}

/* Where the widest plane has the quad, if the code fits there: that saves a shift. */
INLINE int resting_position(int quad) {
    const int width = CODE_BITS >= 4 ? CODE_BITS & 12 : 2, position = quad * width % 8;
    return position + CODE_BITS <= MANTISSA_BITS ? position : 0;
}

INLINE u32 decode_f16(const Codes &codes, int pair, int zero) {
    const int position = resting_position(quad_of(pair));
    const u32 carried = CODE_BITS == 8 ? __byte_perm(carrier(0), codes.words[quad_of(pair)],
                                                     upper_of(pair) ? 0x1715 : 0x1614)
                                       : place_pair(codes, pair, position, carrier(position));
    if (OFFSETS != ZERO_POINTS)
        return subtract_pairs(F16, carried,
                              carrier(position) + (ZERO_CODE << position) * 0x00010001u);
    /* A zero point may need all of the widest mantissa, and then moves to the code's carrier. */
    u32 carried_zero = carrier(0) + zero * 0x00010001u;
    if (position)
        carried_zero =
            subtract_pairs(F16, carried_zero, subtract_pairs(F16, carrier(0), carrier(position)));
    return subtract_pairs(F16, carried, carried_zero);
}

INLINE u32 bf16_twice(int value) {
    return __byte_perm(__float_as_uint((float)value), 0, 0x3232);
}

INLINE u32 decode_bf16(const Codes &codes, int pair, int zero) {
    u32 carried, carried_zero;
    int taken = ZERO_CODE;
    if (CODE_BITS == 8) {
        /* Only seven bits fit. The eighth picks between taking 128 from those, and 256. */
        const u32 word = codes.words[quad_of(pair)] >> upper_of(pair) * 8;
        carried = mask_onto(word, 0x007f007f, carrier(0));
        carried_zero = mask_onto(word, 0x00800080, carrier(-1));
        taken = 128;
    } else {
        const int position = resting_position(quad_of(pair));
        carried = place_pair(codes, pair, position, carrier(position));
        carried_zero = carrier(position) + (ZERO_CODE << position) * 0x00010001u;
    }
    const u32 values = subtract_pairs(BF16, carried, carried_zero);
    if (OFFSETS == ZERO_POINTS || taken != ZERO_CODE)
        return subtract_pairs(BF16, values, bf16_twice(zero - taken));
    return values;
}

INLINE void decode_terms(const Tile &tile, int pair, u32 terms[1]) {
    const int zero = tile.scaling.zeros[half_of(pair)];
    terms[0] =
        HALF_TYPE == F16 ? decode_f16(tile.codes, pair, zero) : decode_bf16(tile.codes, pair, zero);
}

INLINE float2 decode_floats(const Tile &tile, int pair) {
    return widen_pair(F16, decode_f16(tile.codes, pair, tile.scaling.zeros[half_of(pair)]));
}

/* A quad as signed bytes. With offsets, they are the codes less BYTE_ZERO. */
INLINE u32 decode_bytes(const Tile &tile, int quad) {
    return place_quad(tile.codes, quad, BYTE_POSITION, OFFSETS && !BYTE_ZERO ? 0 : 0x80808080);
}
