/* Addresses packed W and loads its codes. weights/layout/panels.h draws the layout. */

#define PANEL_N 16
#define LINE_BYTES 64
#define PANEL_VECTORS (PANEL_N / LANES)
#define NR_VECTORS (NR / LANES)
#define BLOCK_QUADS (BLOCK_CODES / 4)
#define QUAD_K (SPARSE ? 8 : 4)
#define BLOCK_K (BLOCK_QUADS * QUAD_K)

/* One vector's width of W: LANES channels of a panel, from its `channel` on. */
typedef struct {
    const u8 *weights;
    const struct opscope_shape *shape;
    i64 panel, channel;
    const vu8 *table_planes; /* with TABLE_PLANES; see dequantize/byte_planes.h */
    float table_scale;       /* of those planes */
} subpanel;

/* A tile of NR channels is part of one panel, or several panels that are not neighbours. For that,
 * W is cut into TILE_PANELS equal streams, and the tile takes one panel from each:
 *
 *               stream 0                       stream 1
 *     panels  | tile 0 | tile 1 | tile 2 | | tile 0 | tile 1 | tile 2 |
 *
 * Successive tiles then read each stream without a break, and memory serves several streams faster
 * than one. */
#define TILE_PANELS ((NR_VECTORS + PANEL_VECTORS - 1) / PANEL_VECTORS)
#define PANEL_TILES ((PANEL_VECTORS + NR_VECTORS - 1) / NR_VECTORS)

INLINE i64 stream_panels(const struct opscope_shape *shape) {
    return (i64)((u64)(SHAPE_AT(shape)->panels + TILE_PANELS - 1) / TILE_PANELS);
}

INLINE subpanel first_subpanel(const void *weights, const struct opscope_shape *shape, u64 n_tile) {
    return (subpanel){weights,
                      shape,
                      (i64)(n_tile / PANEL_TILES),
                      (i64)(n_tile % PANEL_TILES) * NR_VECTORS * LANES,
                      0,
                      1};
}

INLINE i64 stream_start(subpanel w, int vector) {
    return vector / PANEL_VECTORS * stream_panels(w.shape);
}

/* In an exact kernel, a tile's subpanels are constant distances apart, so one register addresses
 * them all. A stream that would end past W moves back, and overlaps the one before it. */
INLINE subpanel subpanel_of_tile(subpanel w, int vector) {
    if (vector >= PANEL_VECTORS)
        w.panel += min_i64(stream_start(w, vector), SHAPE(w)->panels - stream_panels(w.shape));
    w.channel += vector % PANEL_VECTORS * LANES;
    return w;
}

INLINE i64 first_channel(subpanel w) {
    return w.panel * PANEL_N + w.channel;
}

/* False for a subpanel that an earlier stream also has, or that lies past N. */
INLINE int has_new_channels(subpanel w, int vector) {
    return w.panel >= stream_start(w, vector) && first_channel(w) < SHAPE(w)->n;
}

/* A panel's share of a section. An open kernel finds this once, outside the mainloop. */
INLINE const u8 *in_panel(subpanel w, i64 section, i64 panel_bytes) {
    return w.weights + section + w.panel * panel_bytes;
}

INLINE const u8 *block_at(subpanel w, i64 block) {
    return in_panel(w, SHAPE(w)->codes_at, SHAPE(w)->blocks * BLOCK_BYTES) + block * BLOCK_BYTES;
}

INLINE vu8 load_line(subpanel w, const u8 *lines, int line) {
    return UNALIGNED(vu8, lines + line * LINE_BYTES + w.channel * 4);
}

/* x86 has no byte shift, so it shifts 16 bits and masks off what crosses from the other byte. */
#if defined(__ARM_NEON)
typedef vu8 shiftable;
#else
typedef vu16 shiftable;
#endif

/* A quad's bits from a bit plane `width` wide, moved to bit `low` of each byte. */
INLINE vu8 load_plane(subpanel w, const u8 *plane, int quad, int width, int low) {
    const shiftable line = (shiftable)load_line(w, plane, quad * width / 8);
    const int from = quad * width % 8;
    const shiftable moved = from >= low ? line >> (from - low) : line << (low - from);
    return (vu8)moved & (u8)(((1 << width) - 1) << low);
}

INLINE vu8 load_codes(subpanel w, i64 block, int quad) {
    vu8 codes = {0};
    UNROLL
    for (int width = 8; width > 0; width /= 2) {
        const int low = CODE_BITS & -2 * width; /* the wider planes come first */
        if (CODE_BITS & width)
            codes |= load_plane(w, block_at(w, block) + low * LINE_BYTES, quad, width, low);
    }
    return codes;
}

/* 2:4: each code's position, 0 to 3, in its group of four. */
INLINE vu8 load_positions(subpanel w, i64 block, int quad) {
    return load_plane(w, block_at(w, block) + CODE_BITS * LINE_BYTES, quad, 2, 0);
}

/* out[i] is signed byte i of each lane. */
INLINE void bytes_to_floats(vi8 bytes, vf32 out[4]) {
    UNROLL
    for (int i = 0; i < 4; i++)
        out[i] = to_floats((vi32)((vu32)bytes << (24 - 8 * i)) >> 24);
}
