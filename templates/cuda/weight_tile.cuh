/* Reads a weight tile: 16 channels by BLOCK_K, in the layout of weights/layout/fragments.h.
 *
 * A lane's codes are numbered by pair. Every index here is a constant once loops are unrolled.
 *
 *     pair             4 s + 2 k_half + n_half
 *     channel          g + 8 n_half
 *     stored columns   16 s + 8 k_half + 2 t, and the next
 *     quad             2 s + n_half, which holds the pairs of both k_half */

#define ZERO_POINTS 1 /* values of OFFSETS */
#define FLOAT_OFFSETS 2

constexpr int LANE_QUADS = (BLOCK_K >> SPARSE) / 8;
constexpr int LANE_WORDS = LANE_QUADS * CODE_BITS / 8 + 2 * SPARSE;
constexpr int OFFSET_BYTES = OFFSETS == FLOAT_OFFSETS ? SCALE_BYTES : OFFSETS == ZERO_POINTS;
constexpr int SCALE_RECORD_BYTES = 16 * (SCALE_BYTES + OFFSET_BYTES);

INLINE int n_half_of(int pair) {
    return pair % 2;
}

INLINE int k_half_of(int pair) {
    return pair / 2 % 2;
}

INLINE int quad_of(int pair) {
    return pair / 4 * 2 + pair % 2;
}

/* One lane's packed codes. */
struct Codes {
    u32 words[LANE_WORDS + 1]; /* the last is never loaded; see extract_bit_field() */
};

/* `w_tile` is a global pointer or a shared address. */
template <typename Address> INLINE Codes load_codes(Address w_tile) {
    Codes codes = {};
    UNROLL
    for (int i = 0; i + 4 <= LANE_WORDS; i += 4)
        load_words(w_tile + 128 * i + 16 * lane_id(), 4, codes.words + i);
    if (LANE_WORDS & 2)
        load_words(w_tile + 128 * (LANE_WORDS & ~3) + 8 * lane_id(), 2,
                   codes.words + (LANE_WORDS & ~3));
    if (LANE_WORDS & 1)
        load_words(w_tile + 128 * (LANE_WORDS - 1) + 4 * lane_id(), 1,
                   codes.words + LANE_WORDS - 1);
    return codes;
}

INLINE u32 low_bits(int count) {
    return (1u << count) - 1;
}

INLINE u32 shift_left(u32 word, int distance) {
    return distance >= 0 ? word << distance : word >> -distance;
}

/* Gathers a quad's codes from their bit planes, and XORs them into `base` from bit `position` up.
 * With `field_mask` 0x01010101, all four go to bytes. With 0x00010001, pair `k_half` goes to the
 * 16-bit halves. */
INLINE u32 extract_codes(const Codes &codes, int quad, int k_half, int position, u32 field_mask,
                         u32 base) {
    UNROLL
    for (int width = 8; width > 0; width /= 2) {
        if (!(CODE_BITS & width))
            continue;
        const int low = CODE_BITS & -2 * width; /* bits in the wider planes */
        const u32 word = codes.words[(LANE_QUADS * low + quad * width) / 8];
        const int from = quad * width % 8 + 8 * k_half, to = position + low;
        base =
            lop3_and_xor(shift_left(word, to - from), (low_bits(width) << to) * field_mask, base);
    }
    return base;
}

INLINE u32 extract_pair(const Codes &codes, int pair, int position, u32 base) {
    return extract_codes(codes, quad_of(pair), k_half_of(pair), position, 0x00010001, base);
}

INLINE u32 extract_quad(const Codes &codes, int quad, int position, u32 base) {
    return extract_codes(codes, quad, 0, position, 0x01010101, base);
}

/* For codes packed as a plain bit stream: merges field `index` into `base` at bit `position`. */
INLINE u32 extract_bit_field(const Codes &codes, int index, int width, int position, u32 base) {
    const int word = index * width / 32, from = index * width % 32;
    const u32 shifted =
        from + width <= 32
            ? shift_left(codes.words[word], position - from)
            : __funnelshift_r(codes.words[word], codes.words[word + 1], from - position);
    return lop3_and_xor(shifted, low_bits(width) << position, base);
}

/* mma.sp's metadata for steps 2 i and 2 i + 1, each 32 along K. */
INLINE u32 metadata_word(const Codes &codes, int i) {
    return codes.words[SPARSE ? LANE_WORDS - 2 + i : 0] ^ 0x44444444;
}

/* The scales, float offsets and zero points of channels g and g + 8. */
struct Scaling {
    float scales[2], offsets[2];
    int zeros[2];
};

INLINE float2 load_f16_pair(const u8 *record) {
    return widen_pair(F16, ((const u32 *)record)[lane_id() / 4]);
}

/* Multiplies two signed bytes by f16 scales, with no slow int-to-float conversion. Each byte, plus
 * 128, goes into the mantissa of 2^15. An f16 times that magic number is exact, so one FMA both
 * scales the byte and takes the magic number off. */
INLINE float2 scale_int8_pair(u32 bytes, float2 super_block) {
    const u32 biased = bytes ^ 0x47008080;
    const float magic = 0x1p15f + 128;
    return {fmaf(__uint_as_float(__byte_perm(biased, 0, 0x3202)), super_block.x,
                 -magic * super_block.x),
            fmaf(__uint_as_float(__byte_perm(biased, 0, 0x3212)), super_block.y,
                 -magic * super_block.y)};
}

INLINE void load_scale_pair(const u8 *record, float2 super_block, float out[2]) {
    const int g = lane_id() / 4;
    float2 pair = {1, 1};
    if (TWO_LEVEL) {
        pair = scale_int8_pair(((const u16 *)record)[g], super_block);
    } else if (SCALE_BYTES == 4) {
        pair = ((const float2 *)record)[g];
    } else if (SCALE_BYTES == 2) {
        pair = load_f16_pair(record);
    } else if (SCALE_BYTES == 1) { /* an exponent alone */
        const u32 exponents = ((const u16 *)record)[g];
        pair = {__uint_as_float((exponents & 0xff) << 23), __uint_as_float(exponents >> 8 << 23)};
    }
    out[0] = pair.x, out[1] = pair.y;
}

/* The f16 level of two-level scales and offsets. */
struct SuperBlockScaling {
    float2 scales, offsets;
};

INLINE SuperBlockScaling load_super_block(const u8 *w_tile) {
    const u8 *record =
        w_tile + 128 * LANE_WORDS + BLOCK_K / static_max(GROUP_K, 1) * SCALE_RECORD_BYTES;
    return {TWO_LEVEL ? load_f16_pair(record) : float2{},
            TWO_LEVEL && OFFSETS ? load_f16_pair(record + 16 * sizeof(u16)) : float2{}};
}

INLINE Scaling load_scaling(const u8 *record, const SuperBlockScaling &super_block) {
    Scaling scaling = {};
    load_scale_pair(record, super_block.scales, scaling.scales);
    if (OFFSETS == FLOAT_OFFSETS)
        load_scale_pair(record + 16 * SCALE_BYTES, super_block.offsets, scaling.offsets);
    if (OFFSETS == ZERO_POINTS) {
        const u32 pair = ((const u16 *)(record + 16 * SCALE_BYTES))[lane_id() / 4];
        scaling.zeros[0] = pair & 0xff, scaling.zeros[1] = pair >> 8;
    }
    return scaling;
}

/* A per-channel scale is applied once, in the epilogue. A float offset is not scaled, so with one
 * the scale must be applied in the mainloop. */
constexpr bool SCALES_IN_MAINLOOP = GROUP_K || OFFSETS == FLOAT_OFFSETS;

/* Fragments past N read the last one's scales, and their results are dropped. */
INLINE Scaling load_channel_scaling(const Launch &launch, int n_frag) {
    if (GROUP_K)
        return {};
    return load_scaling(launch.weights + launch.channel_scales_at +
                            min(n_frag, n_frag_count(launch) - 1) * SCALE_RECORD_BYTES,
                        {});
}

/* `k` counts from the start of the tile. */
INLINE Scaling load_scaling_at(const u8 *w_tile, int k, const Scaling &channel_scaling) {
    const u8 *record = w_tile + 128 * LANE_WORDS + k / static_max(GROUP_K, 1) * SCALE_RECORD_BYTES;
    return GROUP_K ? load_scaling(record, load_super_block(w_tile)) : channel_scaling;
}

/* What a lane needs to dequantize its part of a weight tile. Each dequantizer in dequantize/
 * defines:
 *
 *     SHARED_LUT_BYTES     the shared memory that it takes, at the start
 *     fill_shared_lut()    called by the whole block, before a barrier
 *     deferred_scale()     a factor that it leaves for the epilogue to apply
 *     dequantize_f32()     a pair as f32, less its zero point and not yet scaled
 *     dequantize_terms()   the same as W_TERMS pairs of DEQUANTIZE_TYPE
 *     dequantize_8bit()    a quad as int8 or fp8, if its formats can use those instructions */
struct WeightTile {
    const Launch &launch;
    int n_frag; /* in W */
    int n_frag_in_block;
    Codes codes;
    Scaling scaling;
};
