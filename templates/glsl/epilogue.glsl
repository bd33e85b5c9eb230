/* The epilogue: from accumulators to Y, four channels at a time. Mainloops end by calling
 * store_accumulators(), which calls epilogue(). With split-K it stores partial sums instead, and
 * the reduction kernel calls epilogue(). */

const uint OUTPUT_SIZE = SIZE_OF(OUTPUT_TYPE);

bool has_flag(uint flag) {
    return (launch.epilogue_flags & flag) != 0;
}

/* The word's other half belongs to another thread, or lies outside Y, so atomics leave it alone. */
void store_16bit(uint address, float value) {
    const uint shift = address % 4 * 8;
    const uint old = atomicAnd(output_words[address / 4], ~(0xffffu << shift)) >> shift;
    if (has_flag(ACCUMULATES))
        value += widen_pair(OUTPUT_TYPE, old).x;
    atomicOr(output_words[address / 4], narrow(OUTPUT_TYPE, value) << shift);
}

void store_scalar(uint address, float value) {
    if (OUTPUT_TYPE != F32) {
        store_16bit(address, value);
        return;
    }
    if (has_flag(ACCUMULATES))
        value += uintBitsToFloat(output_words[address / 4]);
    output_words[address / 4] = floatBitsToUint(value);
}

void store_vector(uint address, vec4 values) {
    if (OUTPUT_TYPE == F32) {
        if (has_flag(ACCUMULATES))
            values += uintBitsToFloat(output_uvec4s[address / 16]);
        output_uvec4s[address / 16] = floatBitsToUint(values);
        return;
    }
    if (has_flag(ACCUMULATES))
        values += widen_quad(OUTPUT_TYPE,
                             uvec2(output_words[address / 4], output_words[address / 4 + 1]));
    output_words[address / 4] = narrow_pair(OUTPUT_TYPE, values.xy);
    output_words[address / 4 + 1] = narrow_pair(OUTPUT_TYPE, values.zw);
}

/* Adds the addend, the bias and the old Y to four channels of a token, as the call asks. Then
 * converts and stores those that are below N. */
void epilogue(uint token, uint channel, vec4 sums) {
    const uint count = min(launch.n - channel, 4),
               address = output_address(token) + channel * OUTPUT_SIZE;
    if (has_flag(WITH_ADDEND))
        sums += addend_vec4s[(launch.addend_at + token * launch.addend_stride) / 16 + channel / 4];
    if (has_flag(WITH_BIAS)) {
        const uvec4 index = launch.bias_at / 4 + channel + min(uvec4(0, 1, 2, 3), count - 1);
        sums += vec4(biases[index.x], biases[index.y], biases[index.z], biases[index.w]);
    }
    if (count == 4 && address % (OUTPUT_TYPE == F32 ? 16 : 4) == 0) {
        store_vector(address, sums);
        return;
    }
    NO_UNROLL
    for (uint i = 0; i < count; i++, sums = sums.yzwx)
        store_scalar(address + i * OUTPUT_SIZE, sums.x);
}

/* With split-K, workgroups leave f32 partial sums in the workspace, as [token][split][channel]. */
uint split_k_index(uint split, uint channel) {
    return split * divide_up(launch.n, 4) + channel / 4;
}

/* Takes any token and channel of a tile, even those that overhang Y. */
void store_accumulators(uint token, uint channel, vec4 sums) {
    if (token >= launch.m || channel >= launch.n)
        return;
    if (SPLIT_K != 0)
        output_uvec4s[output_address(token) / 16 + split_k_index(gl_WorkGroupID.z, channel)] =
            floatBitsToUint(sums);
    else
        epilogue(token, channel, sums);
}
