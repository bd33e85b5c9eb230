/* The epilogue: from sums to Y, four channels of a token at a time. */

INLINE float4 add_float4(float4 a, float4 b) {
    return {a.x + b.x, a.y + b.y, a.z + b.z, a.w + b.w};
}

/* The scale that the mainloop has not applied to channel g + 8 n_half. */
INLINE float epilogue_scale(const Launch &launch, int n_frag, const Scaling &channel_scaling,
                            int n_half) {
    const float scale = deferred_scale(launch, 16 * n_frag + 8 * n_half + lane_id() / 4);
    return SCALES_IN_MAINLOOP ? scale : scale * channel_scaling.scales[n_half];
}

/* Adds the addend, the bias and the old Y to four channels of a token, as the call asks. Then
 * converts and stores those that are below N. */
INLINE void epilogue(int type, const Launch &launch, i64 token, int channel, float4 sums) {
    u8 *out = launch.output + (token * launch.output_stride + channel) * size_of(type);
    const int count = launch.n - channel;
    float values[4] = {sums.x, sums.y, sums.z, sums.w};
    if (launch.addend || launch.bias || launch.accumulate) {
        UNROLL
        for (int i = 0; i < 4; i++) {
            if (i < count && launch.addend)
                values[i] += launch.addend[token * launch.n + channel + i];
            if (i < count && launch.bias)
                values[i] += launch.bias[channel + i];
            if (i < count && launch.accumulate)
                values[i] += load_as_float(type, out, i);
        }
    }
    if (count < 4 || !is_aligned(out, 4 * size_of(type))) {
        UNROLL
        for (int i = 0; i < 4; i++)
            if (i < count)
                store_float(type, out, i, values[i]);
    } else if (type == F32) {
        *(float4 *)out = {values[0], values[1], values[2], values[3]};
    } else {
        *(uint2 *)out = {narrow_pair(type, values[0], values[1]),
                         narrow_pair(type, values[2], values[3])};
    }
}
