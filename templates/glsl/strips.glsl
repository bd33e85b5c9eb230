/* Reads the layout of weights/layout/strips.h. Kernels handle a band of four rows at once: every
 * vector here has a component for each of them. A quad is four successive codes of a row. */

#define ZERO_POINTS 1 /* values of OFFSETS */
#define FLOAT_OFFSETS 2

const uint STRIP_ROWS = 16, STRIP_BANDS = 4;
const uint BLOCK_LINES = CODE_BITS + 2 * SPARSE;

struct Band {
    uint strip; /* where it begins, in bytes */
    uint place; /* in the strip */
    uint index; /* in the workgroup */
};

uint first_row() {
    return task() * 4 * TILE_BANDS;
}

/* Tiles that hang over the last strip read it again. */
Band band_at(uint index) {
    const uint row = min(first_row() + 4 * index, launch.rows - 1);
    const uint strip = (row - launch.first_task * 4 * TILE_BANDS) / STRIP_ROWS;
    return Band(launch.strips_at + strip * launch.strip_bytes, index % STRIP_BANDS, index);
}

/* The blocks of K that are this workgroup's: the first, and one past the last. */
uvec2 block_range() {
    return (gl_WorkGroupID.z + uvec2(0, 1)) * block_count() / launch.splits;
}

uvec4 load_line(Band band, uint line) {
    return strip_quads[band.strip / 16 + line * STRIP_BANDS + band.place];
}

/* A thread that decodes a whole block of narrow codes loads each line once, and all of them ahead.
 * Otherwise a line is loaded where it is needed. */
#if HOLDS_BLOCKS
struct Block {
    Band band;
    uvec4 lines[BLOCK_LINES];
};

Block open_block(Band band, uint number) {
    Block block;
    block.band = band;
    UNROLL
    for (uint i = 0; i < BLOCK_LINES; i++)
        block.lines[i] = load_line(band, number * BLOCK_LINES + i);
    return block;
}

uvec4 line_of(Block block, uint line) {
    return block.lines[line];
}
#else
struct Block {
    Band band;
    uint first_line;
};

Block open_block(Band band, uint number) {
    return Block(band, number * BLOCK_LINES);
}

uvec4 line_of(Block block, uint line) {
    return load_line(block.band, block.first_line + line);
}
#endif

/* A quad's bits from one plane, at the bottom of each byte. */
uvec4 plane_of(Block block, uint first_line, uint width, uint quad) {
    const uint bit = quad * width;
    return line_of(block, first_line + bit / 8) >> bit % 8 & ((1u << width) - 1) * EACH_BYTE;
}

/* A quad's codes, one in each byte. */
uvec4 codes_of(Block block, uint quad) {
    uvec4 codes = uvec4(0);
    UNROLL
    for (int power = 3; power >= 0; power--) {
        const uint width = 1u << power, low = CODE_BITS & ~(2 * width - 1);
        if ((CODE_BITS & width) != 0)
            codes |= plane_of(block, low, width, quad) << low;
    }
    return codes;
}

/* With 2:4, where two codes go among the four columns of a square. */
void positions_of(Block block, uint square, out uvec4 first, out uvec4 second) {
    const uvec4 both = plane_of(block, CODE_BITS, 2, square / 2) >> square % 2 * 16;
    first = both & 3;
    second = both >> 8 & 3;
}

/* A weight is scale * (value - zero) + offset. */
struct Scaling {
    vec4 scale, offset;
    uvec4 zero;
};

/* Scales of two levels are signed bytes, times the f16 at `outer_at`. */
vec4 load_scales(uint at, uint index, uint outer_at) {
    if (OUTER_COLS != 0)
        return vec4(ivec4(strip_words[at / 4 + index]) << ivec4(24, 16, 8, 0) >> 24) *
               widen_quad(F16, strip_pairs[outer_at / 8]);
    if (SCALE_BYTES == 4)
        return uintBitsToFloat(strip_quads[at / 16 + index]);
    if (SCALE_BYTES == 2)
        return widen_quad(F16, strip_pairs[at / 8 + index]);
    return uintBitsToFloat(unpack_bytes(strip_words[at / 4 + index]) << 23);
}

Scaling load_scaling(Band band, uint col) {
    const uint group_cols = max(GROUP_COLS, 1);
    const uint groups = GROUP_COLS == 0 ? 1 : divide_up(padded_cols(), group_cols);
    const uint index = (GROUP_COLS == 0 ? 0 : col / group_cols) * STRIP_BANDS + band.place;
    const uint scales_at = band.strip + block_count() * BLOCK_LINES * STRIP_ROWS * 4;
    const uint offsets_at = scales_at + groups * STRIP_ROWS * SCALE_BYTES;
    const uint outer_record = STRIP_ROWS * (OFFSETS == 0 ? 2 : 4);
    const uint outer_at = offsets_at + (OFFSETS == 0 ? 0 : groups * STRIP_ROWS) +
                          col / max(OUTER_COLS, 1) * outer_record + 8 * band.place;
    Scaling scaling = Scaling(vec4(1), vec4(0), uvec4(ZERO_CODE));
    if (SCALE_BYTES > 0)
        scaling.scale = load_scales(scales_at, index, outer_at);
    if (OFFSETS == FLOAT_OFFSETS)
        scaling.offset = load_scales(offsets_at, index, outer_at + 2 * STRIP_ROWS);
    if (OFFSETS == ZERO_POINTS)
        scaling.zero = unpack_bytes(strip_words[offsets_at / 4 + index]);
    return scaling;
}
