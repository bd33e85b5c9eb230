/* What int8 and fp8 operands share. A quad's bytes hold columns 2 t, 2 t + 8, 2 t + 1 and 2 t + 9,
 * which is not the instruction's order; PREPARE puts X in the same one. */

constexpr int STEP_COLS = 32;

struct Operand {
    u32 words[4];
};

INLINE Operand decode_step(const Tile &tile, int step) {
    Operand operand;
    UNROLL
    for (int r = 0; r < 4; r++)
        operand.words[r] = decode_bytes(tile, 4 * step + r);
    return operand;
}
