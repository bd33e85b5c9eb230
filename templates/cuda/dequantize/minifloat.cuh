/* Floats of 4 to 8 bits. With its exponent and mantissa lined up on those of a 16-bit float, a code
 * is its own value but for the difference in bias, subnormals included. */

constexpr int TABLE_BYTES = 0;
constexpr int BIAS = (1 << (EXPONENT_BITS - 1)) - 1;
constexpr int POSITION = (HALF_TYPE == F16 ? 10 : 7) - (CODE_BITS - 1 - EXPONENT_BITS);
constexpr int SIGN_POSITION = POSITION + CODE_BITS - 1;

INLINE void fill_table(const Launch &, int) {}

/* f16's bias can wait until after the sums. bf16's would make the products underflow. */
INLINE float value_unit(const Launch &, int) {
    return HALF_TYPE == F16 && size_of(WEIGHT_TYPE) > 1 ? power_of_two(15 - BIAS) : 1;
}

/* Carries the sign of each field up to what will be bit 15. */
INLINE u32 raise_signs(u32 placed, u32 signs) {
    return placed + (placed & signs) * ((1u << (15 - SIGN_POSITION)) - 1);
}

INLINE u32 line_up(const Codes &codes, int pair) {
    if (POSITION < 8)
        return raise_signs(place_pair(codes, pair, POSITION, 0), 0x00010001u << SIGN_POSITION);
    /* These need only the high byte, so a whole quad is done at once. */
    const u32 placed = place_quad(codes, quad_of(pair), POSITION % 8, 0);
    const u32 quad = raise_signs(placed, 0x01010101u << SIGN_POSITION % 8);
    return __byte_perm(quad, 0, upper_of(pair) ? 0x3414 : 0x2404);
}

INLINE void decode_terms(const Tile &tile, int pair, u32 terms[1]) {
    const u32 rebias = ((254 - BIAS) << 7) * 0x00010001u, lined_up = line_up(tile.codes, pair);
    terms[0] = HALF_TYPE == F16 ? lined_up : fuse_bf16_pairs(lined_up, rebias, 0);
}

INLINE float2 decode_floats(const Tile &tile, int pair) {
    const float2 values = widen_pair(HALF_TYPE, line_up(tile.codes, pair));
    const float rebias = HALF_TYPE == F16 ? 1 : power_of_two(127 - BIAS);
    return {values.x * rebias, values.y * rebias};
}

INLINE u32 decode_bytes(const Tile &tile, int quad) {
    return tile.codes.words[quad];
}
