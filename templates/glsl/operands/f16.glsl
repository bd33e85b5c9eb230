/* f16 operands for cooperative matrices, used only where f16 holds both W and X exactly.
 * Accumulators are f32. */

#define WFragment mat4
#define XFragment uvec2
#define OPERAND_TYPE float16_t
#define ACCUMULATOR_TYPE float

layout(constant_id = 2) const uint MMA_M = 16;
layout(constant_id = 3) const uint MMA_N = 16;
layout(constant_id = 4) const uint MMA_K = 16;

WFragment dequantize_fragment(CodeBlock code_block, uint k_frag, Scaling scaling) {
    return transpose(dequantize_f32(code_block, k_frag, scaling, false));
}

XFragment channel_of(WFragment weights, uint channel) {
    return uvec2(packHalf2x16(weights[channel].xy), packHalf2x16(weights[channel].zw));
}

XFragment load_x_fragment(uint token, uint quad) {
    return input_uvec2s[input_address(token) / 8 + quad];
}
