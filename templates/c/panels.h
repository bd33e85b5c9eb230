/* Finds codes in the packed weights, whose layout weights/layout/panels.h draws. */

#define PANEL_ROWS 16
#define LINE 64
#define PANEL_VECTORS (PANEL_ROWS / LANES)
#define BLOCK_QUADS (BLOCK_CODES / 4)
#define QUAD_COLS (SPARSE ? 8 : 4)
#define BLOCK_COLS (BLOCK_QUADS * QUAD_COLS)

/* LANES rows of W: a panel's rows from `row` on. */
typedef struct {
    const u8 *weights;
    i64 panel, row;
} strip;

/* A tile is part of one panel, or one panel from each of several equal runs of them. Tile after
 * tile then reads each run as an unbroken stream, and several streams are read faster than one. */
#define TILE_PANELS ((TILE_VECTORS + PANEL_VECTORS - 1) / PANEL_VECTORS)
#define RUN_PANELS ((PANELS + TILE_PANELS - 1) / TILE_PANELS)
#define PANEL_TILES ((PANEL_VECTORS + TILE_VECTORS - 1) / TILE_VECTORS)
#define TILES (RUN_PANELS * PANEL_TILES)

INLINE strip first_strip(const void *weights, u64 tile) {
    return (strip){weights, (i64)(tile / PANEL_TILES),
                   (i64)(tile % PANEL_TILES) * TILE_VECTORS * LANES};
}

/* The strips are constant distances apart, so one register addresses them all. The last runs move
 * back until they fit. */
INLINE strip strip_of_tile(strip first, int vector) {
    const i64 run = smaller(vector / PANEL_VECTORS * (i64)RUN_PANELS, PANELS - RUN_PANELS);
    return (strip){first.weights, first.panel + run, first.row + vector % PANEL_VECTORS * LANES};
}

/* Whether a strip has rows of W that no earlier run has. */
INLINE int is_own_strip(strip rows, int vector) {
    return rows.panel >= vector / PANEL_VECTORS * (i64)RUN_PANELS &&
           rows.panel * PANEL_ROWS + rows.row < ROWS;
}

INLINE const u8 *block_at(strip rows, i64 block) {
    return rows.weights + CODES_AT + (rows.panel * BLOCKS + block) * BLOCK_BYTES;
}

INLINE vu8 load_line(strip rows, const u8 *lines, int line) {
    return AT(vu8, lines + line * LINE + rows.row * 4);
}

/* On x86 bytes have no shift of their own, and a mask must drop what a wider one drags in. */
#if defined(__ARM_NEON)
typedef vu8 shiftable;
#else
typedef vu16 shiftable;
#endif

/* A quad's bits from a plane `width` wide, moved to bit `low` of each byte. */
INLINE vu8 load_plane(strip rows, const u8 *plane, int quad, int width, int low) {
    const shiftable line = (shiftable)load_line(rows, plane, quad * width / 8);
    const int from = quad * width % 8;
    const shiftable moved = from >= low ? line >> (from - low) : line << (low - from);
    return (vu8)moved & (u8)(((1 << width) - 1) << low);
}

INLINE vu8 load_codes(strip rows, i64 block, int quad) {
    vu8 codes = {0};
    UNROLL
    for (int width = 8; width > 0; width /= 2) {
        const int low = CODE_BITS & -2 * width; /* the wider planes come first */
        if (CODE_BITS & width)
            codes |= load_plane(rows, block_at(rows, block) + low * LINE, quad, width, low);
    }
    return codes;
}

/* 2:4: where each code stands among its four columns. */
INLINE vu8 load_positions(strip rows, i64 block, int quad) {
    return load_plane(rows, block_at(rows, block) + CODE_BITS * LINE, quad, 2, 0);
}

/* The four signed bytes of each lane. */
INLINE void bytes_to_floats(vi8 bytes, vf32 out[4]) {
    UNROLL
    for (int i = 0; i < 4; i++)
        out[i] = to_floats((vi32)((vu32)bytes << (24 - 8 * i)) >> 24);
}
