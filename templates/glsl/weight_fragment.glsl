/* A square is a band's weights in four successive columns. Loops multiply squares by quads of X,
 * through an operand class that says how both are held. A span is the columns, SPAN_COLS of them,
 * whose products are summed before they are scaled. */

const uint BLOCK_SQUARES = BLOCK_COLS / 4, SPAN_SQUARES = SPAN_COLS / 4;

vec4 only_at(uint col, uvec4 positions, vec4 values) {
    return mix(vec4(0), values, equal(positions, uvec4(col)));
}

/* If `is_scaled`, these are the very weights that the format defines, to the last bit. */
mat4 float_square(Block block, uint square, Scaling scaling, bool is_scaled) {
    precise mat4 values = quad_values(block, square >> SPARSE, scaling.zero);
    UNROLL
    for (uint i = 0; i < 4; i++) {
        if (is_scaled && SCALE_BYTES > 0)
            values[i] *= scaling.scale;
        if (is_scaled && OFFSETS == FLOAT_OFFSETS)
            values[i] += scaling.offset;
    }
    if (SPARSE == 0)
        return values;

    uvec4 first_at, second_at;
    positions_of(block, square, first_at, second_at);
    const vec4 first = square % 2 == 0 ? values[0] : values[2];
    const vec4 second = square % 2 == 0 ? values[1] : values[3];
    mat4 spread;
    UNROLL
    for (uint col = 0; col < 4; col++)
        spread[col] = mix(only_at(col, second_at, second), first, equal(first_at, uvec4(col)));
    return spread;
}
