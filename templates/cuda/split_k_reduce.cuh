/* The REDUCE kernel adds the partial sums of split-K, always in the same order, and runs the
 * epilogue. A thread takes four channels of one token. */

KERNEL void __launch_bounds__(REDUCE_THREADS) REDUCE(const Launch launch) {
    const u32 token = blockIdx.x % (u32)launch.m;
    const int channel = 4 * (blockIdx.x / (u32)launch.m * REDUCE_THREADS + threadIdx.x);
    if (channel >= launch.n)
        return;
    float4 sums = {};
#pragma unroll 8
    for (int split = 0; split < launch.k_splits; split++)
        sums = add_float4(sums, *split_k_partial_sums(launch.input, token * launch.input_stride,
                                                      launch, split, channel));
    epilogue(OUTPUT_TYPE, launch, token, channel, sums);
}
