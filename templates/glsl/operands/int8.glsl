/* int8 operands, for integer-valued weights and int8 X. A weight fragment has a word for each
 * channel, in units of INT8_SCALE. */

#define WFragment uvec4[1]
#define WFragmentPart uvec4
#define XFragment uint
const uint W_FRAGMENT_PARTS = 1;

/* A code less its zero point may not fit a byte, so the sums are corrected later. That cannot be
 * done with 2:4, but there the codes always have under 8 bits. */
const bool DEFERS_OFFSETS = OFFSETS != 0 && SPARSE == 0;

/* What has been subtracted from each code. */
uvec4 subtracted_zero(Scaling scaling) {
    return DEFERS_OFFSETS ? uvec4(CODE_BITS == 8 ? 128 : 0) : scaling.zero;
}

uvec4 dequantize_int8(CodeBlock code_block, uint quad, Scaling scaling) {
    /* No byte carries: each is its difference plus 128, which is from 0 to 255. */
    if (IS_AFFINE != 0)
        return codes_of(code_block, quad) + (128 - subtracted_zero(scaling)) * EACH_BYTE ^
               128 * EACH_BYTE;
    const mat4 channels =
        transpose(dequantize_quad(code_block, quad, scaling.zero)) * (1 / INT8_SCALE);
    return uvec4(pack_bytes(ivec4(channels[0])), pack_bytes(ivec4(channels[1])),
                 pack_bytes(ivec4(channels[2])), pack_bytes(ivec4(channels[3])));
}

WFragment dequantize_fragment(CodeBlock code_block, uint k_frag, Scaling scaling) {
    const uvec4 bytes = dequantize_int8(code_block, k_frag >> SPARSE, scaling);
    if (SPARSE == 0)
        return WFragment(bytes);
    uvec4 first_position, second_position;
    positions_of(code_block, k_frag, first_position, second_position);
    const uvec4 pairs = bytes >> k_frag % 2 * 16;
    return WFragment((pairs & 0xff) << 8 * first_position | (pairs >> 8 & 0xff)
                                                                << 8 * second_position);
}

XFragment load_x_fragment(uint token, uint quad) {
    return input_words[input_address(token) / 4 + quad];
}

#if USES_COOPMAT
#define OPERAND_TYPE int8_t
#define ACCUMULATOR_TYPE int

layout(constant_id = 5) const uint MMA_M = 16;
layout(constant_id = 6) const uint MMA_N = 16;
layout(constant_id = 7) const uint MMA_K = 16;

XFragment channel_of(WFragment weights, uint channel) {
    return weights[0][channel];
}
#endif
