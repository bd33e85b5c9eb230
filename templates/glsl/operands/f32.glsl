/* f32 operands, which serve every format on every device. */

#define WFragment mat4
#define WFragmentPart vec4 /* what indexing a fragment gives */
#define XFragment vec4
#define PartialSums vec4
const uint W_FRAGMENT_PARTS = 4;

/* Scaling a weight that many tokens share is cheaper than scaling their sums, and needs no second
 * set of accumulators. A float offset must be applied here too, since with 2:4 it belongs to only
 * half the columns. */
const bool SCALES_WEIGHTS = STAGES_WEIGHTS != 0 || OFFSETS == FLOAT_OFFSETS || SCALE_BYTES == 0;

WFragment dequantize_fragment(CodeBlock code_block, uint k_frag, Scaling scaling) {
    return dequantize_f32(code_block, k_frag, scaling, SCALES_WEIGHTS);
}

XFragment load_x_fragment(uint token, uint quad) {
    if (PACKED_X_TYPE == F32)
        return uintBitsToFloat(input_uvec4s[input_address(token) / 16 + quad]);
    return widen_quad(PACKED_X_TYPE, input_uvec2s[input_address(token) / 8 + quad]);
}

PartialSums begin_partial_sums(vec4 accumulators) {
    return SCALES_WEIGHTS ? accumulators : vec4(0);
}

void multiply_add(inout PartialSums partial, WFragment weights, XFragment x) {
    UNROLL
    for (uint i = 0; i < 4; i++)
        partial = fma(weights[i], vec4(x[i]), partial);
}

vec4 accumulate_partial_sums(vec4 accumulators, PartialSums partial, Scaling scaling,
                             float x_scale) {
    return SCALES_WEIGHTS ? partial : fma(partial, scaling.scale, accumulators);
}
