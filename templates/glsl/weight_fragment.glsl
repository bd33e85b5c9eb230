/* Dequantizes a weight fragment: 4 channels by 4 along K. Mainloops multiply those by fragments of
 * X, each 4 along K of one token. A file in operands/ says how both are held. Products are summed
 * over BLOCK_K before they are scaled. */

const uint CODE_BLOCK_FRAGS = CODE_BLOCK_K / 4, BLOCK_K_FRAGS = BLOCK_K / 4;

vec4 select_at(uint k, uvec4 positions, vec4 values) {
    return mix(vec4(0), values, equal(positions, uvec4(k)));
}

/* Expands 2:4 to dense. With `is_scaled`, these are the format's weights to the last bit. */
mat4 dequantize_f32(CodeBlock code_block, uint k_frag, Scaling scaling, bool is_scaled) {
    precise mat4 values = dequantize_quad(code_block, k_frag >> SPARSE, scaling.zero);
    UNROLL
    for (uint i = 0; i < 4; i++) {
        if (is_scaled && SCALE_BYTES > 0)
            values[i] *= scaling.scale;
        if (is_scaled && OFFSETS == FLOAT_OFFSETS)
            values[i] += scaling.offset;
    }
    if (SPARSE == 0)
        return values;

    uvec4 first_position, second_position;
    positions_of(code_block, k_frag, first_position, second_position);
    const vec4 first = k_frag % 2 == 0 ? values[0] : values[2];
    const vec4 second = k_frag % 2 == 0 ? values[1] : values[3];
    mat4 expanded;
    UNROLL
    for (uint k = 0; k < 4; k++)
        expanded[k] =
            mix(select_at(k, second_position, second), first, equal(first_position, uvec4(k)));
    return expanded;
}
