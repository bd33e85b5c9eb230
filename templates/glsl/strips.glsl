/* Reads the layout of weights/layout/strips.h. Every vector here has a component for each channel
 * of a channel vector. A quad is four successive codes of one channel. */

#define ZERO_POINTS 1 /* values of OFFSETS */
#define FLOAT_OFFSETS 2

const uint CODE_BLOCK_LINES = CODE_BITS + 2 * SPARSE;

uvec4 load_line(ChannelVec n_vec, uint line) {
    return strip_uvec4s[n_vec.strip / 16 + line * STRIP_N_VECS + n_vec.index_in_strip];
}

/* A thread that dequantizes a whole block of narrow codes loads all its lines first, once each.
 * Otherwise each line is loaded where it is used. */
#if PRELOADS_CODE_BLOCK
struct CodeBlock {
    ChannelVec n_vec;
    uvec4 lines[CODE_BLOCK_LINES];
};

CodeBlock open_code_block(ChannelVec n_vec, uint index) {
    CodeBlock code_block;
    code_block.n_vec = n_vec;
    UNROLL
    for (uint i = 0; i < CODE_BLOCK_LINES; i++)
        code_block.lines[i] = load_line(n_vec, index * CODE_BLOCK_LINES + i);
    return code_block;
}

uvec4 line_of(CodeBlock code_block, uint line) {
    return code_block.lines[line];
}
#else
struct CodeBlock {
    ChannelVec n_vec;
    uint first_line;
};

CodeBlock open_code_block(ChannelVec n_vec, uint index) {
    return CodeBlock(n_vec, index * CODE_BLOCK_LINES);
}

uvec4 line_of(CodeBlock code_block, uint line) {
    return load_line(code_block.n_vec, code_block.first_line + line);
}
#endif

/* A quad's bits from one plane, at the bottom of each byte. */
uvec4 plane_of(CodeBlock code_block, uint first_line, uint width, uint quad) {
    const uint bit = quad * width;
    return line_of(code_block, first_line + bit / 8) >> bit % 8 & ((1u << width) - 1) * EACH_BYTE;
}

/* A quad's codes, one in each byte. */
uvec4 codes_of(CodeBlock code_block, uint quad) {
    uvec4 codes = uvec4(0);
    UNROLL
    for (int power = 3; power >= 0; power--) {
        const uint width = 1u << power, low = CODE_BITS & ~(2 * width - 1);
        if ((CODE_BITS & width) != 0)
            codes |= plane_of(code_block, low, width, quad) << low;
    }
    return codes;
}

/* With 2:4, the positions of a fragment's two codes among its four columns. */
void positions_of(CodeBlock code_block, uint k_frag, out uvec4 first, out uvec4 second) {
    const uvec4 both = plane_of(code_block, CODE_BITS, 2, k_frag / 2) >> k_frag % 2 * 16;
    first = both & 3;
    second = both >> 8 & 3;
}

/* A weight is scale * (value - zero) + offset. */
struct Scaling {
    vec4 scale, offset;
    uvec4 zero;
};

/* Two-level scales are signed bytes, times the f16 at `super_block_at`. */
vec4 load_scales(uint at, uint index, uint super_block_at) {
    if (SUPER_BLOCK_K != 0)
        return vec4(ivec4(strip_words[at / 4 + index]) << ivec4(24, 16, 8, 0) >> 24) *
               widen_quad(F16, strip_uvec2s[super_block_at / 8]);
    if (SCALE_BYTES == 4)
        return uintBitsToFloat(strip_uvec4s[at / 16 + index]);
    if (SCALE_BYTES == 2)
        return widen_quad(F16, strip_uvec2s[at / 8 + index]);
    return uintBitsToFloat(unpack_bytes(strip_words[at / 4 + index]) << 23);
}

Scaling load_scaling(ChannelVec n_vec, uint k) {
    const uint group_k = max(GROUP_K, 1);
    const uint groups = GROUP_K == 0 ? 1 : divide_up(padded_k(), group_k);
    const uint index = (GROUP_K == 0 ? 0 : k / group_k) * STRIP_N_VECS + n_vec.index_in_strip;
    const uint scales_at = n_vec.strip + code_block_count() * CODE_BLOCK_LINES * STRIP_N * 4;
    const uint offsets_at = scales_at + groups * STRIP_N * SCALE_BYTES;
    const uint super_block_bytes = STRIP_N * (OFFSETS == 0 ? 2 : 4);
    const uint super_block_at = offsets_at + (OFFSETS == 0 ? 0 : groups * STRIP_N) +
                                k / max(SUPER_BLOCK_K, 1) * super_block_bytes +
                                8 * n_vec.index_in_strip;
    Scaling scaling = Scaling(vec4(1), vec4(0), uvec4(ZERO_CODE));
    if (SCALE_BYTES > 0)
        scaling.scale = load_scales(scales_at, index, super_block_at);
    if (OFFSETS == FLOAT_OFFSETS)
        scaling.offset = load_scales(offsets_at, index, super_block_at + 2 * STRIP_N);
    if (OFFSETS == ZERO_POINTS)
        scaling.zero = unpack_bytes(strip_words[offsets_at / 4 + index]);
    return scaling;
}
