/* fp8 operands. The hardware is reported to keep only 13 or 14 bits while it adds, so no segment is
 * longer than a slab, and each is then added in true f32. */

struct Partial {
    float sums[4];
};

INLINE Partial new_partial() {
    return {};
}

INLINE void multiply_step(Partial &partial, const Operand &weights, const u32 *input, int, int) {
    mma(WEIGHT_TYPE, INPUT_TYPE, partial.sums, weights.words, input);
}

INLINE float scaled_sum(const Partial &partial, int i, float scale, int) {
    return scale * partial.sums[i];
}

/* fp8 has no offsets. */
INLINE float input_total(const Partial &, int) {
    return 0;
}
