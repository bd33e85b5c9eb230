/* decode_pairs() for the formats that have only decode_floats(): those with zero points,
 * per-channel tables or int8 tables. Their values are exact in bf16, so the low halves can be
 * dropped. */

INLINE void decode_pairs(subpanel w, i64 block, int quad, vu16 out[2]) {
    vf32 values[4];
    decode_floats(w, block, quad, values);
    UNROLL
    for (int i = 0; i < (ZERO_POINTS ? 4 : 0); i++)
        values[i] -= to_floats(load_zero_points(w, block, quad));
    UNROLL
    for (int i = 0; i < 2; i++)
        out[i] = (vu16)((vu32)values[2 * i] >> 16 | (vu32)values[2 * i + 1]);
}
