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
