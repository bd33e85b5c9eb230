/* The parameters of every kernel, for Y[M,N] = X[M,K] W[N,K]^T; runtime/vulkan_launch.c is the
 * other side. A token is a row of X, and a channel is a row of W.
 *
 * A workgroup's x is its tile along N (along K in PACK_X), y its tile along M, and z its split of
 * K. Buffers are bound where a dispatch's part of them begins, so 32-bit offsets reach it all. */

layout(push_constant) uniform Launch {
    uint m, first_tile, epilogue_flags;
    uint strips_at, header_at, input_at, output_at, addend_at, bias_at; /* all in bytes */
    uint input_stride, output_stride, addend_stride;
    uint k, n, k_splits, strip_bytes;
}
launch;

const uint WITH_ADDEND = 1, WITH_BIAS = 2, ACCUMULATES = 4; /* bits of launch.epilogue_flags */

layout(local_size_x_id = 0) in;
layout(constant_id = 1) const uint SUBGROUP_SIZE = 32;

/* clang-format off */
layout(binding = 0) readonly buffer StripWords { uint strip_words[]; };
layout(binding = 0) readonly buffer StripUvec2s { uvec2 strip_uvec2s[]; };
layout(binding = 0) readonly buffer StripUvec4s { uvec4 strip_uvec4s[]; };
layout(binding = 1) readonly buffer Header { uint header_words[]; };
layout(binding = 2) readonly buffer InputWords { uint input_words[]; };
layout(binding = 2) readonly buffer InputUvec2s { uvec2 input_uvec2s[]; };
layout(binding = 2) readonly buffer InputUvec4s { uvec4 input_uvec4s[]; };
layout(binding = 3) buffer OutputWords { uint output_words[]; };
layout(binding = 3) buffer OutputUvec4s { uvec4 output_uvec4s[]; };
layout(binding = 4) readonly buffer Addend { vec4 addend_vec4s[]; };
layout(binding = 5) readonly buffer Bias { float biases[]; };
/* clang-format on */

uint tile_index() {
    return launch.first_tile + gl_WorkGroupID.x;
}

uint header_word(uint index) {
    return header_words[launch.header_at / 4 + index];
}

/* The byte at which a token's input begins. Tiles that overhang M read the last token again. */
uint input_address(uint token) {
    return launch.input_at + min(token, launch.m - 1) * launch.input_stride;
}

uint output_address(uint token) {
    return launch.output_at + token * launch.output_stride;
}
