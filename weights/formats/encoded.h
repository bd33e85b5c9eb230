/* Encoded tensors: a format with its codes, scales and tables, laid out for no target. The scalar
 * dequantizer here defines what every format means. */
#ifndef WEIGHTS_FORMATS_ENCODED_H
#define WEIGHTS_FORMATS_ENCODED_H

#include "weights/formats/format.h"
#include "weights/row_reader.h"

typedef struct {
    part_shape_t shape;
    uint8_t *codes;            /* rows x stored_cols, of code_bytes() each */
    uint8_t *sparse_positions; /* 2:4: each code's position, 0 to 3, among its four columns */
    float *scales;             /* rows x groups_per_row, repeated where rows share one; 1 if none */
    float *offsets;            /* likewise: the zero points or float offsets */
    /* With two-level scales: rows x super_blocks_per_row. `scales` and `offsets` hold the whole
     * products, which are exact in f32, so only a packer needs these. */
    float *super_scales, *super_offsets;
    float *tables;            /* table_count x 2^bits */
    uint32_t *gather_indices; /* if gathered; a first part's are a permutation */
    float *column_scales;     /* if column_scaled */
    size_t row_period;        /* if not 0, the arrays hold only this many rows, which repeat */
} part_t;

typedef struct {
    format_t format;
    size_t rows, cols, part_count;
    part_t parts[MAX_PARTS];
} encoded_t;

static inline size_t code_bytes(const encoding_t *encoding) {
    return divide_up(encoding->bits, 8);
}

/* Where a row is in a part's arrays. */
static inline size_t stored_row(const part_t *part, size_t row) {
    return part->row_period ? row % part->row_period : row;
}

/* Allocates every array that the format has. */
status_t encoded_create(const format_t *format, size_t rows, size_t cols, encoded_t *out);
/* The same for rows that repeat. Only the dequantizer and the CPU's packer take such a tensor. */
status_t encoded_create_periodic(const format_t *format, size_t rows, size_t cols, size_t period,
                                 encoded_t *out);
void encoded_free(encoded_t *tensor);

/* `count` rows from `first`, of a tensor of one part. It shares the arrays, so do not free it. */
encoded_t encoded_slice(const encoded_t *tensor, size_t first, size_t count);

/* Frees `to`, and leaves `from` empty. */
void encoded_move(encoded_t *from, encoded_t *to);

/* One row of a part as kernels see it: shape.cols values, before gathering and column scales. */
void part_dequantize_row(const part_t *part, size_t row, float *values);

/* Rows first to last - 1 of the N x K weights. */
status_t encoded_dequantize_rows(const encoded_t *tensor, size_t first, size_t last, float *values);
status_t encoded_dequantize(const encoded_t *tensor, matrix_t *out);
row_reader_t encoded_rows(const encoded_t *tensor);

/* How many rows to dequantize at a time. */
size_t encoded_rows_per_task(const encoded_t *tensor);

#endif
