/* Integers. Under the exponent of 2^23 a code is that number plus itself, which spares a conversion
 * that many GPUs run at a quarter of their rate. */

const uint TWO_TO_THE_23 = 0x4b000000u;

void fill_table() {}

/* A value map gives a column for each code of a quad, before scaling. */
mat4 quad_values(Block block, uint quad, uvec4 zero) {
    const uvec4 codes = codes_of(block, quad);
    precise mat4 values;
    UNROLL
    for (uint i = 0; i < 4; i++)
        values[i] = uintBitsToFloat(codes >> 8 * i & 0xff | TWO_TO_THE_23) -
                    uintBitsToFloat(zero | TWO_TO_THE_23);
    return values;
}
