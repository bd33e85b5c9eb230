/* Decodes f16, bf16 or f32 weights, which are stored as [k][PANEL_N]. */

#define DECODE_SCALE 1.0f

INLINE void decode_floats(subpanel w, i64 block, int quad, vf32 out[4]) {
    const int type = CODE_BITS == 32 ? F32 : EXPONENT_BITS == 5 ? F16 : BF16;
    UNROLL
    for (int i = 0; i < 4; i++) {
        const i64 element = (4 * quad + i) * PANEL_N + w.channel;
        out[i] = load_vector(type, block_at(w, block) + element * size_of_type(type));
    }
}

#if BF16_DOT
/* A line holds two values of k, which one permute interleaves. */
INLINE void decode_pairs(subpanel w, i64 block, int quad, vu16 out[2]) {
    UNROLL
    for (int i = 0; i < 2; i++) {
        const vu16 line = (vu16)load_line(w, block_at(w, block), 2 * quad + i);
        out[i] = __builtin_shufflevector(line, line, ZIP_8(0, PANEL_N), ZIP_8(8, PANEL_N));
    }
}
#endif
