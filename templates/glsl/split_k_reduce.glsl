/* REDUCE adds the sums of the workgroups that split K, in a fixed order. A thread takes a band. */

void main() {
    const uint token = gl_WorkGroupID.y;
    const uint row = 4 * (task() * gl_WorkGroupSize.x + gl_LocalInvocationID.x);
    if (row >= launch.rows)
        return;
    vec4 sums = vec4(0);
    for (uint split = 0; split < launch.splits; split++)
        sums += uintBitsToFloat(input_quads[input_of(token) / 16 + split_index(split, row)]);
    finish_band(token, row, sums);
}
