/* Rounds floats to int16, for the int16 microkernel. */

/* The smallest power of two by which a magnitude with these bits divides to less than 32767.5. It
 * is at least 2^-126. */
INLINE vf32 int16_scale(vi32 amax) {
    const vi32 binade = max_ints((amax + 0x100) & 0x7f800000, splat_int(15 << 23));
    return (vf32)(binade - (14 << 23));
}

/* The result is in the low half of each lane. */
INLINE vu32 round_to_int16(vf32 values, vf32 inverse_scale) {
    return (vu32)multiply_add(values, inverse_scale, splat(MAGIC_BIAS));
}

#if TABLE_PLANES
/* Rounds W's table into the planes of dequantize/byte_planes.h, and returns their scale. */
INLINE float round_table_planes(subpanel w, vu8 out[4 * PLANE_PARTS]) {
    enum { ENTRIES = 16 * TABLE_LINES, PART_BYTES = 4 * LANES };
    vi32 amax = {0};
    UNROLL
    for (int i = 0; i < ENTRIES; i += LANES)
        amax = max_ints(amax, magnitude_bits(table_entries(w, i)));
    const vf32 scale = int16_scale(max_of_lanes(amax));
    /* A short table is repeated, as shuffle_bytes() needs. */
    UNROLL
    for (int part = 0; part < PLANE_PARTS; part++) {
        vu32 rounded[4];
        UNROLL
        for (int i = 0; i < 4; i++)
            rounded[i] = round_to_int16(table_entries(w, (part * PART_BYTES + i * LANES) % ENTRIES),
                                        1 / scale);
        out[4 * part + 2] = narrow_to_bytes(rounded, 0);
        out[4 * part + 3] = narrow_to_bytes(rounded, 8);
    }
    return scale[0];
}
#else
/* Rounds a span of one subpanel into pairs, `stride` vectors apart, and returns each channel's
 * scale. Whatever lies past K counts as zero, so that it cannot raise a scale. */
INLINE vf32 round_span(subpanel w, i64 span, vu16 *pairs, int stride) {
    vf32 values[SPAN_K];
    UNROLL
    for (int quad = 0; quad < SPAN_QUADS; quad++) {
        const i64 block = span * SPAN_BLOCKS + quad / BLOCK_QUADS;
        dequantize_floats(
            w, ALWAYS_MULTIPLE(MAX_K, SPAN_K) ? block : min_i64(block, SHAPE(w)->blocks - 1),
            quad % BLOCK_QUADS, values + 4 * quad);
    }
    ROLLED
    for (i64 k = ALWAYS_MULTIPLE(MAX_K, SPAN_K) ? SPAN_K : SHAPE(w)->k - span * SPAN_K; k < SPAN_K;
         k++)
        ((volatile vf32 *)values)[k] = (vf32){0}; /* volatile, or this becomes memset */
    vi32 amax = {0};
    UNROLL
    for (int k = 0; k < SPAN_K; k++)
        amax = max_ints(amax, magnitude_bits(values[k]));
    const vf32 scales = int16_scale(amax), inverse = 1 / scales;
    UNROLL
    for (int k = 0; k < SPAN_K; k += 2)
        pairs[k / 2 * stride] = (vu16)((round_to_int16(values[k], inverse) & 0xffff) |
                                       round_to_int16(values[k + 1], inverse) << 16);
    return scales;
}
#endif
