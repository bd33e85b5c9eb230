/* Dequantizes to f32, for the microkernels that take any format. */

/* A quad's weights with their offsets and group scales, unless SCALE_AFTER_SUM leaves those. */
INLINE void dequantize_floats(subpanel w, i64 block, int quad, vf32 values[4]) {
    decode_floats(w, block, quad, values);
    UNROLL
    for (int i = 0; i < 4; i++) {
        if (ZERO_POINTS)
            values[i] -= to_floats(load_zero_points(w, block, quad));
        if (FLOAT_OFFSETS)
            values[i] = multiply_add(values[i], load_scales(w, block, quad),
                                     load_float_offsets(w, block, quad));
        else if (SCALE_IN_MAINLOOP && !SCALE_AFTER_SUM)
            values[i] *= load_scales(w, block, quad);
    }
}
