/* From sums to Y, a band at a time. */

const uint OUTPUT_SIZE = SIZE_OF(OUTPUT_TYPE);

bool has(uint extra) {
    return (launch.extras & extra) != 0;
}

/* The other half of the word is another thread's, or not Y's at all, so it must not be stored. */
void finish_half(uint at, float value) {
    const uint shift = at % 4 * 8;
    const uint old = atomicAnd(output_words[at / 4], ~(0xffffu << shift)) >> shift;
    if (has(ACCUMULATES))
        value += widen_pair(OUTPUT_TYPE, old).x;
    atomicOr(output_words[at / 4], narrow(OUTPUT_TYPE, value) << shift);
}

void finish_one(uint at, float value) {
    if (OUTPUT_TYPE != F32) {
        finish_half(at, value);
        return;
    }
    if (has(ACCUMULATES))
        value += uintBitsToFloat(output_words[at / 4]);
    output_words[at / 4] = floatBitsToUint(value);
}

void finish_aligned(uint at, vec4 values) {
    if (OUTPUT_TYPE == F32) {
        if (has(ACCUMULATES))
            values += uintBitsToFloat(output_quads[at / 16]);
        output_quads[at / 16] = floatBitsToUint(values);
        return;
    }
    if (has(ACCUMULATES))
        values += widen_quad(OUTPUT_TYPE, uvec2(output_words[at / 4], output_words[at / 4 + 1]));
    output_words[at / 4] = narrow_pair(OUTPUT_TYPE, values.xy);
    output_words[at / 4 + 1] = narrow_pair(OUTPUT_TYPE, values.zw);
}

/* Adds what the call asks for to the band that begins at `row`, and stores the rows that exist. */
void finish_band(uint token, uint row, vec4 sums) {
    const uint count = min(launch.rows - row, 4), at = output_of(token) + row * OUTPUT_SIZE;
    if (has(WITH_ADDEND))
        sums += addend_quads[(launch.addend_at + token * launch.addend_stride) / 16 + row / 4];
    if (has(WITH_BIAS)) {
        const uvec4 index = launch.bias_at / 4 + row + min(uvec4(0, 1, 2, 3), count - 1);
        sums += vec4(biases[index.x], biases[index.y], biases[index.z], biases[index.w]);
    }
    if (count == 4 && at % (OUTPUT_TYPE == F32 ? 16 : 4) == 0) {
        finish_aligned(at, sums);
        return;
    }
    ROLLED
    for (uint i = 0; i < count; i++, sums = sums.yzwx)
        finish_one(at + i * OUTPUT_SIZE, sums.x);
}

/* Workgroups that split K leave their sums for REDUCE, as [token][split][band]. */
uint split_index(uint split, uint row) {
    return split * divide_up(launch.rows, 4) + row / 4;
}

/* Takes any band and token of a tile, even those that hang over the edge of Y. */
void store_band(uint token, uint row, vec4 sums) {
    if (token >= launch.tokens || row >= launch.rows)
        return;
    if (SPLITS_K != 0)
        output_quads[output_of(token) / 16 + split_index(gl_WorkGroupID.z, row)] =
            floatBitsToUint(sums);
    else
        finish_band(token, row, sums);
}
