/* Decodes through a lookup table of f32 that is too long for shuffles, a lane at a time. */

#define DECODE_SCALE 1.0f

INLINE void decode_floats(subpanel w, i64 block, int quad, vf32 out[4]) {
    const i64 first_channel = CHANNEL_TABLES ? w.panel * PANEL_N + w.channel : 0;
    const float *tables =
        (const float *)(w.weights + SHAPE(w)->tables_at) + (first_channel << CODE_BITS);
    /* Through memory: a byte load is cheaper than an extraction. */
    const vu8 codes = load_codes(w, block, quad);
    const volatile u8 *code_bytes = (const volatile u8 *)&codes;
    UNROLL
    for (int i = 0; i < 4; i++) {
        vf32 entries = {0};
        UNROLL
        for (int lane = 0; lane < LANES; lane++)
            entries[lane] =
                tables[(CHANNEL_TABLES ? lane << CODE_BITS : 0) + code_bytes[4 * lane + i]];
        out[i] = entries;
    }
}
