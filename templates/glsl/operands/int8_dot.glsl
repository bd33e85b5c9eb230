/* Multiplies bytes by packed dot products. A span's sum is at most 32 * 255 * 127, so it is exact
 * as an integer and as an f32. */

/* OpSDot, by number, because older compilers have no name for it. */
/* clang-format off */
spirv_instruction(extensions = ["SPV_KHR_integer_dot_product"], capabilities = [6018, 6019], id = 4450)
int signed_dot(uint a, uint b, spirv_literal int packing);
/* clang-format on */

const int FOUR_BYTES = 0;

struct Partial {
    ivec4 products;
    int inputs; /* their sum, which offsets multiply */
};

Partial begin_span(vec4 sums) {
    return Partial(ivec4(0), 0);
}

void multiply_add(inout Partial partial, Square weights, Inputs inputs) {
    UNROLL
    for (uint row = 0; row < 4; row++)
        partial.products[row] += signed_dot(weights[0][row], inputs, FOUR_BYTES);
    if (OWES_OFFSETS)
        partial.inputs += signed_dot(EACH_BYTE, inputs, FOUR_BYTES);
}

vec4 end_span(vec4 sums, Partial partial, Scaling scaling, float input_scale) {
    const ivec4 owed = ivec4(centre_of(scaling)) - ivec4(scaling.zero);
    vec4 scaled = vec4(partial.products + owed * partial.inputs) * (scaling.scale * BYTE_UNIT);
    if (OFFSETS == FLOAT_OFFSETS)
        scaled += scaling.offset * float(partial.inputs);
    return fma(scaled, vec4(input_scale), sums);
}
