/* Loads W's scales, zero points and offsets. */

#define ZERO_POINTS (OFFSETS == 1)
#define FLOAT_OFFSETS (OFFSETS == 2)

/* A per-channel scale can wait for the epilogue, unless an offset is added after it. */
#define SCALE_IN_MAINLOOP (GROUP_K || FLOAT_OFFSETS)
#define SCALE_IN_EPILOGUE (SCALE_BYTES && !SCALE_IN_MAINLOOP)

/* The subpanel's first element of `size` bytes, for the group that holds a quad. */
INLINE const u8 *group_at(subpanel w, i64 block, int quad, i64 section, int size) {
    const u64 group_k = GROUP_K ? GROUP_K : BLOCK_K;
    /* Leaving out the quad where it cannot matter lets a block's quads share one load. */
    const u64 k = (u64)(block * BLOCK_K + (group_k % BLOCK_K ? quad * QUAD_K : 0));
    const i64 group = GROUP_K ? (i64)(k / group_k) : 0;
    return in_panel(w, section, SHAPE(w)->groups * PANEL_N * size) +
           (group * PANEL_N + w.channel) * size;
}

INLINE vi32 load_bytes(const u8 *address) {
    return __builtin_convertvector(UNALIGNED(lane_bytes, address), vi32);
}

INLINE const u8 *super_block_at(subpanel w, i64 block, i64 section) {
    const i64 super_block = (i64)((u64)block * BLOCK_K / (SUPER_BLOCK_K ? SUPER_BLOCK_K : 1));
    const u8 *panel = in_panel(w, section, SHAPE(w)->super_blocks * PANEL_N * 2);
    return panel + (super_block * PANEL_N + w.channel) * 2;
}

/* A one-byte scale is a signed multiple of its super-block's scale if it has one, as in K-quants.
 * Otherwise it is an f32's exponent (E8M0). */
INLINE vf32 load_of_scale_type(subpanel w, i64 block, int quad, i64 section, i64 super_section) {
    const u8 *scales = group_at(w, block, quad, section, SCALE_BYTES);
    if (SUPER_BLOCK_K)
        return to_floats(__builtin_convertvector(UNALIGNED(lane_signed_bytes, scales), vi32)) *
               load_vector(F16, super_block_at(w, block, super_section));
    if (SCALE_BYTES == 1)
        return (vf32)(load_bytes(scales) << 23);
    return load_vector(SCALE_BYTES == 2 ? F16 : F32, scales);
}

INLINE vf32 load_scales(subpanel w, i64 block, int quad) {
    return load_of_scale_type(w, block, quad, SHAPE(w)->scales_at, SHAPE(w)->super_scales_at);
}

INLINE vf32 load_float_offsets(subpanel w, i64 block, int quad) {
    return load_of_scale_type(w, block, quad, SHAPE(w)->offsets_at, SHAPE(w)->super_offsets_at);
}

INLINE vi32 load_zero_points(subpanel w, i64 block, int quad) {
    return load_bytes(group_at(w, block, quad, SHAPE(w)->offsets_at, 1));
}
