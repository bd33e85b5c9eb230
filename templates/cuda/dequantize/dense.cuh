/* f16, bf16 and f32. */

constexpr int TABLE_BYTES = 0;
constexpr int STORED_TYPE = CODE_BITS == 32 ? F32 : EXPONENT_BITS == 5 ? F16 : BF16;

INLINE void fill_table(const Launch &, int) {}

INLINE float value_unit(const Launch &, int) {
    return 1;
}

INLINE float2 decode_floats(const Tile &tile, int pair) {
    const u32 *words = tile.codes.words + pair * CODE_BITS / 16;
    if (STORED_TYPE == F32)
        return {__uint_as_float(words[0]), __uint_as_float(words[1])};
    return widen_pair(STORED_TYPE, words[0]);
}

INLINE void decode_terms(const Tile &tile, int pair, u32 terms[WEIGHT_TERMS]) {
    if (STORED_TYPE == HALF_TYPE)
        terms[0] = tile.codes.words[pair];
    else
        split_pair<WEIGHT_TERMS>(HALF_TYPE, decode_floats(tile, pair), terms);
}
