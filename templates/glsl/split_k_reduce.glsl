/* The reduction kernel adds the partial sums of split-K, always in the same order, and runs the
 * epilogue. A thread takes four channels of one token. */

void main() {
    const uint token = gl_WorkGroupID.y;
    const uint channel = 4 * (tile_index() * gl_WorkGroupSize.x + gl_LocalInvocationID.x);
    if (channel >= launch.n)
        return;
    vec4 sums = vec4(0);
    for (uint split = 0; split < launch.k_splits; split++)
        sums += uintBitsToFloat(
            input_uvec4s[input_address(token) / 16 + split_k_index(split, channel)]);
    epilogue(token, channel, sums);
}
