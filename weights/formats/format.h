/* Format descriptors. An encoding is a point on four axes (code width, value map, scaling and
 * sparsity), and a format is one encoding or a sum or product of two. Code branches on the axes,
 * never on a format's name. */
#ifndef WEIGHTS_FORMATS_FORMAT_H
#define WEIGHTS_FORMATS_FORMAT_H

#include "base/memory.h"

typedef enum {
    MAP_AFFINE, /* code - zero */
    MAP_TABLE,  /* table[code] */
    MAP_FLOAT   /* sign, exponent and mantissa; a "wide float" at 16 and 32 bits */
} value_map_t;

typedef enum {
    SCALE_NONE,
    SCALE_PER_TENSOR,
    SCALE_PER_CHANNEL,
    SCALE_PER_GROUP,
    SCALE_PER_BLOCK
} scale_granularity_t;
typedef enum {
    SCALES_F32,
    SCALES_F16,
    SCALES_POWER_OF_TWO,
    /* A signed byte, times an f16 for each super-block of SUPER_BLOCK_K weights along K, as in
     * ggml's K-quants. Groups divide a super-block, there is no 2:4, and offsets are floats with
     * super-block factors of their own, or absent. */
    SCALES_TWO_LEVEL
} scale_type_t;

enum { SUPER_BLOCK_K = 256 };

typedef enum {
    OFFSETS_NONE,
    OFFSETS_ZERO_POINT, /* scale * (code - zero), with an 8-bit zero; with 2:4 it must be a code */
    OFFSETS_FLOAT       /* scale * code + offset, with an offset of the scales' type */
} offset_type_t;

typedef struct {
    unsigned bits;

    value_map_t map;
    bool ternary;           /* affine: only -1, 0 and 1 */
    unsigned exponent_bits; /* float */
    unsigned table_bytes;   /* table: 1 for int8 entries, else how many leading bytes of an f32 */
    bool per_channel_tables;

    scale_granularity_t scaling;
    unsigned group; /* columns per group; a block is as many rows tall */
    scale_type_t scale_type;
    offset_type_t offsets;

    bool sparse; /* two of each four columns are kept */

    bool gathered;      /* gather_indices says which column of X each column multiplies */
    bool column_scaled; /* each column has a multiplier, which kernels apply to X */
} encoding_t;

typedef enum {
    STRUCTURE_SINGLE,
    STRUCTURE_LOW_RANK, /* parts[1] times parts[0], which have one wide float type */
    STRUCTURE_OUTLIERS  /* parts[0] plus a few f16 columns in parts[1] */
} structure_t;

typedef struct {
    structure_t structure;
    encoding_t base;  /* of parts[0]; with no bits, the values' type is left open */
    size_t inner_dim; /* the rank or the number of outlier columns; 0 leaves it open */
} format_t;

/* One encoded matrix of a format. It is n x k, and X has `input_k` values a token, of which a
 * gathered part uses k. */
typedef struct {
    encoding_t encoding;
    size_t n, k, input_k;
} part_shape_t;

enum { MAX_PARTS = 2, MAX_TABLE_ENTRIES = 256 };

/* Returns the number of parts. */
size_t format_parts(const format_t *format, size_t n, size_t k, part_shape_t parts[MAX_PARTS]);

/* Codes, indices, scales and tables, before any target's padding. */
double format_bits_per_weight(const format_t *format, size_t n, size_t k);

static inline bool is_wide_float(const encoding_t *encoding) {
    return encoding->bits > 8;
}

/* Whether unscaled values are integers that a byte product can take. */
bool is_integer_valued(const encoding_t *encoding);

/* Whether a product of bf16 pairs can take it: unscaled values are exact in bf16, and a scale can
 * wait for the sum of 32 codes. */
bool suits_bf16_products(const encoding_t *encoding);

/* Whether an int16 kernel can round W's lookup table once, instead of each weight. */
bool has_int16_table(const encoding_t *encoding);

/* The code that means zero in an affine encoding without zero points. */
int zero_code(const encoding_t *encoding);

/* Codes in a row, and codes that share a scale. */
size_t stored_cols(const part_shape_t *shape);
size_t stored_group(const part_shape_t *shape);

size_t groups_per_row(const part_shape_t *shape);
size_t super_blocks_per_row(const part_shape_t *shape); /* 0 unless scales have two levels */
size_t rows_per_scale(const part_shape_t *shape);
size_t table_count(const part_shape_t *shape);
size_t scale_bytes(scale_type_t type);
size_t offset_bytes(const encoding_t *encoding);

/* The nearest value that the type can store; with two levels, that a group's byte can. */
float round_scale(scale_type_t type, float scale);

/* With two levels, the byte of a group whose whole factor is `product`. */
static inline int sub_scale_of(float product, float super) {
    const float ratio = super != 0 ? product / super : 0;
    const float raised = ratio > INT8_MIN ? ratio : INT8_MIN;
    return (int)((raised < INT8_MAX ? raised : INT8_MAX) + 0x1.8p23f - 0x1.8p23f);
}

#endif
