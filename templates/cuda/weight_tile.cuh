/* Reads a slab: 16 rows by SLAB_COLS columns, laid out as weights/layout/fragments.h shows.
 *
 * A lane's codes are numbered by pair. Pair 4 s + 2 u + h is in row g + 8 h, at stored columns
 * 16 s + 8 u + 2 t and the next; it is part u of quad 2 s + h. Every index here is a constant once
 * loops are unrolled. */

#define ZERO_POINTS 1 /* values of OFFSETS */
#define FLOAT_OFFSETS 2

constexpr int QUADS = (SLAB_COLS >> SPARSE) / 8;
constexpr int WORDS = QUADS * CODE_BITS / 8 + 2 * SPARSE;
constexpr int OFFSET_BYTES = OFFSETS == FLOAT_OFFSETS ? SCALE_BYTES : OFFSETS == ZERO_POINTS;
constexpr int RECORD_BYTES = 16 * (SCALE_BYTES + OFFSET_BYTES);

INLINE int half_of(int pair) {
    return pair % 2;
}

INLINE int upper_of(int pair) {
    return pair / 2 % 2;
}

INLINE int quad_of(int pair) {
    return pair / 4 * 2 + pair % 2;
}

/* One lane's share. */
struct Codes {
    u32 words[WORDS + 1]; /* the last is never loaded; see running_field() */
};

/* `slab` is a global pointer or a shared address. */
template <typename Address> INLINE Codes load_codes(Address slab) {
    Codes codes = {};
    UNROLL
    for (int i = 0; i + 4 <= WORDS; i += 4)
        load_words(slab + 128 * i + 16 * lane(), 4, codes.words + i);
    if (WORDS & 2)
        load_words(slab + 128 * (WORDS & ~3) + 8 * lane(), 2, codes.words + (WORDS & ~3));
    if (WORDS & 1)
        load_words(slab + 128 * (WORDS - 1) + 4 * lane(), 1, codes.words + WORDS - 1);
    return codes;
}

INLINE u32 low_bits(int count) {
    return (1u << count) - 1;
}

INLINE u32 shift_left(u32 word, int distance) {
    return distance >= 0 ? word << distance : word >> -distance;
}

/* Gathers a quad's codes from their planes, and XORs them onto `onto` from bit `position` up. With
 * `fields` 0x01010101 all four go to bytes. With 0x00010001, pair `upper` goes to the halves. */
INLINE u32 place_codes(const Codes &codes, int quad, int upper, int position, u32 fields,
                       u32 onto) {
    UNROLL
    for (int width = 8; width > 0; width /= 2) {
        if (!(CODE_BITS & width))
            continue;
        const int low = CODE_BITS & -2 * width; /* bits in the wider planes */
        const u32 word = codes.words[(QUADS * low + quad * width) / 8];
        const int from = quad * width % 8 + 8 * upper, to = position + low;
        onto = mask_onto(shift_left(word, to - from), (low_bits(width) << to) * fields, onto);
    }
    return onto;
}

INLINE u32 place_pair(const Codes &codes, int pair, int position, u32 onto) {
    return place_codes(codes, quad_of(pair), upper_of(pair), position, 0x00010001, onto);
}

INLINE u32 place_quad(const Codes &codes, int quad, int position, u32 onto) {
    return place_codes(codes, quad, 0, position, 0x01010101, onto);
}

/* Field number `index` of codes that run on from bit to bit, ORed onto `onto` at bit `position`. */
INLINE u32 running_field(const Codes &codes, int index, int width, int position, u32 onto) {
    const int word = index * width / 32, from = index * width % 32;
    const u32 moved = from + width <= 32 ? shift_left(codes.words[word], position - from)
                                         : __funnelshift_r(codes.words[word], codes.words[word + 1],
                                                           from - position);
    return mask_onto(moved, low_bits(width) << position, onto);
}

/* Positions for the 32-column steps 2 i and 2 i + 1. */
INLINE u32 metadata_word(const Codes &codes, int i) {
    return codes.words[SPARSE ? WORDS - 2 + i : 0] ^ 0x44444444;
}

/* Of rows g and g + 8. */
struct Scaling {
    float scales[2], offsets[2];
    int zeros[2];
};

INLINE float2 load_halves(const u8 *record) {
    return widen_pair(F16, ((const u32 *)record)[lane() / 4]);
}

/* Converting an integer is slow, so a signed byte goes where a float of 2^15 has its units, with
 * 128 added. An f16 times that carrier is exact, so one multiply-add scales it and takes that off.
 */
INLINE float2 scale_bytes(u32 bytes, float2 outer) {
    const u32 biased = bytes ^ 0x47008080;
    const float carrier = 0x1p15f + 128;
    return {fmaf(__uint_as_float(__byte_perm(biased, 0, 0x3202)), outer.x, -carrier * outer.x),
            fmaf(__uint_as_float(__byte_perm(biased, 0, 0x3212)), outer.y, -carrier * outer.y)};
}

INLINE void load_two(const u8 *record, float2 outer, float out[2]) {
    const int g = lane() / 4;
    float2 both = {1, 1};
    if (TWO_LEVEL) {
        both = scale_bytes(((const u16 *)record)[g], outer);
    } else if (SCALE_BYTES == 4) {
        both = ((const float2 *)record)[g];
    } else if (SCALE_BYTES == 2) {
        both = load_halves(record);
    } else if (SCALE_BYTES == 1) { /* an exponent alone */
        const u32 exponents = ((const u16 *)record)[g];
        both = {__uint_as_float((exponents & 0xff) << 23), __uint_as_float(exponents >> 8 << 23)};
    }
    out[0] = both.x, out[1] = both.y;
}

/* The outer level of a slab's scales and offsets, if they have two. */
struct Outer {
    float2 scales, offsets;
};

INLINE Outer load_outer(const u8 *slab) {
    const u8 *record = slab + 128 * WORDS + SLAB_COLS / most(GROUP_COLS, 1) * RECORD_BYTES;
    return {TWO_LEVEL ? load_halves(record) : float2{},
            TWO_LEVEL && OFFSETS ? load_halves(record + 16 * sizeof(u16)) : float2{}};
}

INLINE Scaling load_scaling(const u8 *record, const Outer &outer) {
    Scaling scaling = {};
    load_two(record, outer.scales, scaling.scales);
    if (OFFSETS == FLOAT_OFFSETS)
        load_two(record + 16 * SCALE_BYTES, outer.offsets, scaling.offsets);
    if (OFFSETS == ZERO_POINTS) {
        const u32 both = ((const u16 *)(record + 16 * SCALE_BYTES))[lane() / 4];
        scaling.zeros[0] = both & 0xff, scaling.zeros[1] = both >> 8;
    }
    return scaling;
}

/* A scale that spans a row is applied once, after the sums. A float offset is not scaled, so it
 * cannot wait for that. */
constexpr bool SCALES_AS_IT_GOES = GROUP_COLS || OFFSETS == FLOAT_OFFSETS;

/* Tiles past the last stand in for it, and their results are dropped. */
INLINE Scaling row_scaling(const Launch &launch, int tile) {
    if (GROUP_COLS)
        return {};
    return load_scaling(launch.weights + launch.row_scales_at +
                            min(tile, tile_count(launch) - 1) * RECORD_BYTES,
                        {});
}

/* For column `col` of a slab. */
INLINE Scaling scaling_at(const u8 *slab, int col, const Scaling &of_row) {
    const u8 *record = slab + 128 * WORDS + col / most(GROUP_COLS, 1) * RECORD_BYTES;
    return GROUP_COLS ? load_scaling(record, load_outer(slab)) : of_row;
}

/* All that decoding one tile needs. Each file in values/ defines:
 *
 *     TABLE_BYTES      shared memory that it takes, at the start
 *     fill_table()     called by the whole block, before a barrier
 *     value_unit()     what a row's decoded values must be multiplied by
 *     decode_floats()  a pair as f32, less its zero point
 *     decode_terms()   a pair as WEIGHT_TERMS of HALF_TYPE, likewise */
struct Tile {
    const Launch &launch;
    int index;    /* in the matrix */
    int in_block; /* among the block's */
    Codes codes;
    Scaling scaling;
};
