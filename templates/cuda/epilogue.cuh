/* The epilogue: from accumulators to Y.
 *
 * After the mainloop, each of the SLICE_K slices writes its accumulators to shared memory, as
 * [slice][token][channel]. block_epilogue() adds the slices in order, and passes four channels at a
 * time to epilogue(). With split-K it stores partial sums instead, and the reduction kernel calls
 * epilogue(). */

/* The padding puts tokens 2 t of a fragment eight banks apart. */
constexpr int EPILOGUE_PITCH = BLOCK_N + 4;
static_assert(SLICE_K * BLOCK_M * EPILOGUE_PITCH * sizeof(float) <= SHARED_BYTES,
              "no room for the accumulators");

INLINE float *shared_accumulator(int slice, int token, int channel) {
    return (float *)shared_memory + (slice * BLOCK_M + token) * EPILOGUE_PITCH + channel;
}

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

/* With split-K, each block leaves f32 partial sums in the workspace, as [token][split][channel]. */
INLINE float4 *split_k_partial_sums(const u8 *workspace, i64 token_start, const Launch &launch,
                                    int split, int channel) {
    return (float4 *)((float *)workspace + token_start + (i64)split * round_up(launch.n, 4) +
                      channel);
}

/* The whole block calls this, once every slice has written its accumulators to shared memory. */
INLINE void block_epilogue(const Launch &launch, const BlockTile &block) {
    __syncthreads();
    NO_UNROLL
    for (int i = threadIdx.x; i < block.m * (BLOCK_N / 4); i += BLOCK_THREADS) {
        const int token = (u32)i / (BLOCK_N / 4), channel_in_block = (u32)i % (BLOCK_N / 4) * 4;
        const int channel = 16 * block.first_n_frag + channel_in_block;
        if (channel >= launch.n)
            continue;
        float4 sums = *(const float4 *)shared_accumulator(0, token, channel_in_block);
        UNROLL
        for (int slice = 1; slice < SLICE_K; slice++)
            sums = add_float4(sums,
                              *(const float4 *)shared_accumulator(slice, token, channel_in_block));
        const i64 global_token = block.first_token + token;
        if (SPLIT_K)
            *split_k_partial_sums(launch.output, global_token * launch.output_stride, launch,
                                  block.split, channel) = sums;
        else
            epilogue(OUTPUT_TYPE, launch, global_token, channel, sums);
    }
}
