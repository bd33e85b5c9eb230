/* Dequantizes through lookup tables (LUTs). A workgroup keeps SHARED_LUTS of them in shared memory,
 * as [entry][table]: the tensor's one, or one for each channel of its tile, or none if those are
 * too large. */

const uint LUT_ENTRIES = 1u << CODE_BITS;

uint channel_lut_entry(ChannelVec n_vec, uint channel, uint code) {
    const uint tables_at = n_vec.strip + launch.strip_bytes - LUT_ENTRIES * STRIP_N * 4;
    return strip_words[tables_at / 4 + code * STRIP_N + 4 * n_vec.index_in_strip + channel];
}

#if SHARED_LUTS
shared float shared_luts[LUT_ENTRIES * SHARED_LUTS];

void fill_shared_lut() {
    for (uint i = gl_LocalInvocationID.x; i < LUT_ENTRIES * SHARED_LUTS; i += gl_WorkGroupSize.x) {
        const uint channel = i % SHARED_LUTS, code = i / SHARED_LUTS;
        shared_luts[i] =
            uintBitsToFloat(CHANNEL_TABLES == 0 ? header_word(code)
                                                : channel_lut_entry(channel_vec_at(channel / 4),
                                                                    channel % 4, code));
    }
    barrier();
}

float look_up(ChannelVec n_vec, uint channel, uint code) {
    return shared_luts[code * SHARED_LUTS + CHANNEL_TABLES * (4 * n_vec.index + channel)];
}
#else
void fill_shared_lut() {}

float look_up(ChannelVec n_vec, uint channel, uint code) {
    return uintBitsToFloat(channel_lut_entry(n_vec, channel, code));
}
#endif

mat4 dequantize_quad(CodeBlock code_block, uint quad, uvec4 zero) {
    const uvec4 codes = codes_of(code_block, quad);
    mat4 values;
    UNROLL
    for (uint i = 0; i < 4; i++) {
        UNROLL
        for (uint channel = 0; channel < 4; channel++)
            values[i][channel] = look_up(code_block.n_vec, channel, codes[channel] >> 8 * i & 0xff);
    }
    return values;
}
