/* What the int8 and fp8 operands share. A quad's bytes hold k = 2 t, 2 t + 8, 2 t + 1 and 2 t + 9.
 * That is not mma's order, so PACK_X permutes X to match. */

constexpr int MMA_K = 32;
constexpr bool NEEDS_X_SUMS = OFFSETS;
constexpr u32 OPERAND_ONES = 0x01010101; /* only integers have offsets */

struct FragmentA {
    u32 terms[1][4];
    u32 metadata; /* unused */
};

INLINE FragmentA dequantize_fragment(const WeightTile &w_tile, int step) {
    FragmentA fragment = {};
    UNROLL
    for (int r = 0; r < 4; r++)
        fragment.terms[0][r] = dequantize_8bit(w_tile, 4 * step + r);
    return fragment;
}
