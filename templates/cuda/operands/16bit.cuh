/* f16 or bf16 operands, dense or 2:4, summed in f32. Each file in operands/ defines:
 *
 *     STEP_COLS         the columns of one matrix instruction
 *     Operand           a tile's weights for one step, from decode_step()
 *     Partial           sums over a segment, from new_partial()
 *     multiply_step()   adds a step to those
 *     scaled_sum()      one of them, less its zero point and times its scale
 *     input_total()     the sum of its inputs, for a float offset */

constexpr int STEP_COLS = SPARSE ? 32 : 16;

struct Operand {
    u32 terms[WEIGHT_TERMS][4];
    u32 metadata;
};

struct Partial {
    float sums[4], inputs[4];
};

INLINE Operand decode_step(const Tile &tile, int step) {
    Operand operand;
    UNROLL
    for (int r = 0; r < 4; r++) {
        u32 terms[WEIGHT_TERMS];
        decode_terms(tile, 4 * step + r, terms);
        UNROLL
        for (int i = 0; i < WEIGHT_TERMS; i++)
            operand.terms[i][r] = terms[i];
    }
    operand.metadata = metadata_word(tile.codes, step / 2);
    return operand;
}

INLINE Partial new_partial() {
    return {};
}

INLINE void multiply_terms(float sums[4], const u32 a[4], const u32 *b, u32 metadata, int step) {
    if (!SPARSE)
        mma(HALF_TYPE, HALF_TYPE, sums, a, b);
    else if (step % 2)
        mma_sparse<1>(HALF_TYPE, sums, a, b, metadata);
    else
        mma_sparse<0>(HALF_TYPE, sums, a, b, metadata);
}

/* Each term is below 2^-7 of the one before, so the products left out are within 2^-21. */
INLINE void multiply_step(Partial &partial, const Operand &weights, const u32 *input, int term,
                          int step) {
    UNROLL
    for (int i = 0; i < WEIGHT_TERMS && i + term < 3; i++)
        multiply_terms(partial.sums, weights.terms[i], input, weights.metadata, step);
    const u32 one = HALF_TYPE == F16 ? 0x3c003c00 : 0x3f803f80, ones[4] = {one, one, one, one};
    if (OFFSETS == FLOAT_OFFSETS)
        multiply_terms(partial.inputs, ones, input, weights.metadata, step);
}

INLINE float scaled_sum(const Partial &partial, int i, float scale, int) {
    return scale * partial.sums[i];
}

INLINE float input_total(const Partial &partial, int i) {
    return partial.inputs[i];
}
