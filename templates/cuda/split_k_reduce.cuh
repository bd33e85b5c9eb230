/* REDUCE adds the sums of the blocks that split K, always in the same order. A task is
 * 4 REDUCE_THREADS rows of one token. */

KERNEL void __launch_bounds__(REDUCE_THREADS) REDUCE(const Launch launch) {
    const u32 token = blockIdx.x % (u32)launch.tokens;
    const int row = 4 * (blockIdx.x / (u32)launch.tokens * REDUCE_THREADS + threadIdx.x);
    if (row >= launch.rows)
        return;
    float4 sums = {};
#pragma unroll 8
    for (int split = 0; split < launch.splits; split++)
        sums = add_four(sums,
                        *split_sums(launch.input, token * launch.input_stride, launch, split, row));
    finish_four(OUTPUT_TYPE, launch, token, row, sums);
}
