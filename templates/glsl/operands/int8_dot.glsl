/* Multiplies int8 operands by packed dot products (DP4A). A sum over BLOCK_K is at most 32 * 255 *
 * 127, so it is exact as an integer and as an f32. */

/* OpSDot, by number, because older compilers have no name for it. */
/* clang-format off */
spirv_instruction(extensions = ["SPV_KHR_integer_dot_product"], capabilities = [6018, 6019], id = 4450)
int signed_dot(uint a, uint b, spirv_literal int packing);
/* clang-format on */

const int FOUR_BYTES = 0;

struct PartialSums {
    ivec4 products;
    int x_sum; /* which offsets multiply */
};

PartialSums begin_partial_sums(vec4 accumulators) {
    return PartialSums(ivec4(0), 0);
}

void multiply_add(inout PartialSums partial, WFragment weights, XFragment x) {
    UNROLL
    for (uint channel = 0; channel < 4; channel++)
        partial.products[channel] += signed_dot(weights[0][channel], x, FOUR_BYTES);
    if (DEFERS_OFFSETS)
        partial.x_sum += signed_dot(EACH_BYTE, x, FOUR_BYTES);
}

vec4 accumulate_partial_sums(vec4 accumulators, PartialSums partial, Scaling scaling,
                             float x_scale) {
    const ivec4 correction = ivec4(subtracted_zero(scaling)) - ivec4(scaling.zero);
    vec4 scaled =
        vec4(partial.products + correction * partial.x_sum) * (scaling.scale * INT8_SCALE);
    if (OFFSETS == FLOAT_OFFSETS)
        scaled += scaling.offset * float(partial.x_sum);
    return fma(scaled, vec4(x_scale), accumulators);
}
