/* Converts f16, bf16 and f32 weights to operands. */

constexpr int SHARED_LUT_BYTES = 0;
constexpr int STORED_TYPE = CODE_BITS == 32 ? F32 : EXPONENT_BITS == 5 ? F16 : BF16;

INLINE void fill_shared_lut(const Launch &, int) {}

INLINE float deferred_scale(const Launch &, int) {
    return 1;
}

INLINE float2 dequantize_f32(const WeightTile &w_tile, int pair) {
    const u32 *words = w_tile.codes.words + pair * CODE_BITS / 16;
    if (STORED_TYPE == F32)
        return {__uint_as_float(words[0]), __uint_as_float(words[1])};
    return widen_pair(STORED_TYPE, words[0]);
}

INLINE void dequantize_terms(const WeightTile &w_tile, int pair, u32 terms[W_TERMS]) {
    if (STORED_TYPE == DEQUANTIZE_TYPE)
        terms[0] = w_tile.codes.words[pair];
    else
        split_pair<W_TERMS>(DEQUANTIZE_TYPE, dequantize_f32(w_tile, pair), terms);
}
