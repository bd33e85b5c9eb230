/* What the runtime gives every kernel; runtime/vulkan_launch.c is the other side.
 *
 * A token is a row of X or Y, and a row is a row of W. A workgroup's x is its task among the rows
 * or columns, y its run of tokens, and z its share of K. Buffers are bound where a dispatch's part
 * of them begins, so 32 bits reach all of it. */

layout(push_constant) uniform Launch {
    uint tokens, first_task, extras;
    uint strips_at, header_at, input_at, output_at, addend_at, bias_at; /* all in bytes */
    uint input_stride, output_stride, addend_stride;
    uint cols, rows, splits, strip_bytes;
}
launch;

const uint WITH_ADDEND = 1, WITH_BIAS = 2, ACCUMULATES = 4; /* bits of launch.extras */

layout(local_size_x_id = 0) in;
layout(constant_id = 1) const uint SUBGROUP_SIZE = 32;

/* clang-format off */
layout(binding = 0) readonly buffer StripWords { uint strip_words[]; };
layout(binding = 0) readonly buffer StripPairs { uvec2 strip_pairs[]; };
layout(binding = 0) readonly buffer StripQuads { uvec4 strip_quads[]; };
layout(binding = 1) readonly buffer Header { uint header_words[]; };
layout(binding = 2) readonly buffer InputWords { uint input_words[]; };
layout(binding = 2) readonly buffer InputPairs { uvec2 input_pairs[]; };
layout(binding = 2) readonly buffer InputQuads { uvec4 input_quads[]; };
layout(binding = 3) buffer OutputWords { uint output_words[]; };
layout(binding = 3) buffer OutputQuads { uvec4 output_quads[]; };
layout(binding = 4) readonly buffer Addend { vec4 addend_quads[]; };
layout(binding = 5) readonly buffer Bias { float biases[]; };
/* clang-format on */

uint task() {
    return launch.first_task + gl_WorkGroupID.x;
}

uint header_word(uint index) {
    return header_words[launch.header_at / 4 + index];
}

/* Where a token's input begins. Tiles that hang over the last token read it again. */
uint input_of(uint token) {
    return launch.input_at + min(token, launch.tokens - 1) * launch.input_stride;
}

uint output_of(uint token) {
    return launch.output_at + token * launch.output_stride;
}
