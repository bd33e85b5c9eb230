/* What every kernel is called with, and how a block finds its task.
 *
 * "Row" always means a row of W, which is a column of Y. A row of X or of Y is a token. Shapes come
 * with the call, so one binary serves them all, and is verified on small ones as it will ship. */

/* This is opscope_cuda_launch. Strides count elements. */
struct Launch {
    const u8 *weights, *input;
    u8 *output;
    const float *addend, *bias; /* either may be null */
    i64 tokens, input_stride, output_stride, accumulate;
    alignas(8) int cols, rows, splits; /* the low halves of theirs */
    i64 row_scales_at, tables_at, columns_at;
};

struct Task {
    i64 first_token;
    int tokens; /* up to BLOCK_TOKENS */
    int first_tile, split;
    int first_slab, end_slab;
};

/* Blocks that read the same weights are neighbours, so that they meet in the cache. */
INLINE Task task_of_block(const Launch &launch) {
    const u32 token_blocks = (u32)((u64)(launch.tokens + BLOCK_TOKENS - 1) / BLOCK_TOKENS);
    const u32 column_task = blockIdx.x / token_blocks, splits = launch.splits;
    const u32 slabs = ((u32)launch.cols + SLAB_COLS - 1) / SLAB_COLS;
    Task task;
    task.first_token = (i64)(blockIdx.x % token_blocks) * BLOCK_TOKENS;
    task.tokens = (int)min(launch.tokens - task.first_token, (i64)BLOCK_TOKENS);
    task.first_tile = column_task / splits * BLOCK_TILES;
    task.split = column_task % splits;
    task.first_slab = slabs * task.split / splits;
    task.end_slab = slabs * (task.split + 1) / splits;
    return task;
}

INLINE int tile_count(const Launch &launch) {
    return divide_up(launch.rows, 16);
}

INLINE int padded_cols(const Launch &launch) {
    return round_up(launch.cols, SLAB_COLS);
}

/* Where the scales of a prepared token begin, in bytes: after all its terms. */
INLINE i64 input_scales_at(const Launch &launch) {
    return (i64)padded_cols(launch) * INPUT_TERMS * size_of(INPUT_TYPE);
}
