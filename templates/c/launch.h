/* What an entry point is called with, as in opscope_table.h, and where it finds W's shape. */

struct opscope_shape {
    i64 n, k;
    i64 panels, blocks, groups, super_blocks;
    i64 tables_at, gather_indices_at, column_scales_at, scales_at, offsets_at;
    i64 super_scales_at, super_offsets_at, codes_at;
    i64 size;
};

struct opscope_cpu_launch {
    const void *weights;
    const void *input;
    void *output;
    const float *addend;
    const float *bias;
    i64 m, input_stride, output_stride;
    i64 accumulate;
    const u32 *input_rows, *output_rows;
    struct opscope_shape shape;
};

/* An exact kernel is compiled for one shape, which folds into its code. An OPEN kernel takes the
 * launch's. Either way, SHAPE() gives it from anything that has a pointer called `shape`. Arrays
 * and unrolling go by MAX_K, which is K itself unless the kernel is open. */
static const struct opscope_shape exact_shape = EXACT_SHAPE;
#define SHAPE_AT(pointer) (OPEN ? (pointer) : &exact_shape)
#define SHAPE(holder) SHAPE_AT((holder).shape)

/* For a count that follows from MAX_K: whether loops can do without a remainder. */
#define ALWAYS_MULTIPLE(count, unit) (!OPEN && (count) % (unit) == 0)

INLINE i64 row_of_token(const u32 *rows, i64 token) {
    return rows ? rows[token] : token;
}
