/* Which weights share a scale, and the scales themselves. An importer creates its tensor in the
 * most general storage, fills it, and lets simplify_storage() drop what the values turn out not to
 * need. */
#ifndef WEIGHTS_IMPORT_GROUPS_H
#define WEIGHTS_IMPORT_GROUPS_H

#include "weights/import/module.h"

/* The size of `count` groups that cover `length`, the last perhaps in part: `stated` if that fits,
 * else a power of two, else an equal share. 0 if none does. */
size_t infer_group_size(size_t length, size_t count, size_t stated);

/* Requires a group that a format can hold. */
status_t require_group(size_t group, size_t cols);

/* Integer codes with f32 scales, by group or, if one covers it, by row. */
encoding_t grouped_integer_encoding(size_t bits, size_t group, size_t cols);

/* Indices into one f32 table, with f32 scales by group. */
encoding_t grouped_table_encoding(size_t bits, size_t group);

/* An encoded tensor of the layer's shape. If `g_idx` is not NULL it has each column's group, and
 * the tensor gathers its columns into that order. */
status_t create_grouped(const layer_t *layer, encoding_t encoding, const stored_tensor_t *g_idx,
                        encoded_t *out);

/* Stored numbers, each for a block of weights. */
typedef struct {
    stored_tensor_t tensor;
    size_t block_rows, block_cols;
    size_t row_pitch, col_pitch; /* in elements, from one block's number to the next's */
} scale_grid_t;

/* Gives each group of each row its block's number. Groups must not straddle blocks. */
status_t broadcast_scale_grid(const scale_grid_t *grid, const part_shape_t *shape, float *values);

static inline size_t scale_count(const part_t *part) {
    return part->shape.n * groups_per_row(&part->shape);
}

/* Stores scales and float offsets as f16 if all are exactly that, and drops zero points that are
 * all the middle code and a gathering that moves nothing. No value changes. */
void simplify_storage(encoded_t *tensor);

/* Multiplies every value of a tensor of one part, and changes no code. */
status_t multiply_encoded(encoded_t *tensor, float multiplier);

#endif
