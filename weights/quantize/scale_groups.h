/* A scale group is the set of values that share one scale: a group along K, an output channel, a
 * 2-D block or the whole tensor. Lossless recovery and the lossy search are both a scale_finder_t,
 * which handles one group. */
#ifndef WEIGHTS_QUANTIZE_SCALE_GROUPS_H
#define WEIGHTS_QUANTIZE_SCALE_GROUPS_H

#include "weights/quantize/levels.h"
#include "weights/quantize/source.h"

/* With a per-tensor scale, how to read the values that are not in memory. */
typedef struct {
    const row_reader_t *rows;
    status_t status; /* of reading them */
} whole_tensor_t;

/* Past this many values, estimating a scale from more gains nothing. */
enum { MAX_ESTIMATE_VALUES = 4096 };

typedef struct {
    const encoding_t *encoding;
    exact_tolerance_t precision;
    const float *values;
    const float *importance; /* of each value, or NULL */
    size_t count;
    /* If set, `values` holds only the first rows, which are enough for an estimate. Only palettes
     * and floats have per-tensor scales, so only their finders need scale_group_all_of(). */
    whole_tensor_t *whole_tensor;
    float min, max;
    float super_scale; /* with two levels, what the scale must be a multiple of */
    float *table;      /* the shared table, or this row's own for the finder to fill */

    /* The quantization parameters, which the finder sets. */
    levels_t levels;
    float scale, offset; /* the offset is a float one; a zero point is levels.zero_point */
} scale_group_t;

/* Returns false to give up on the tensor. */
typedef bool scale_finder_t(scale_group_t *group);

/* Whether `predicate` holds for all of a group's values, which it may get in several chunks. */
typedef bool scale_group_predicate_t(const scale_group_t *chunk, void *context);
bool scale_group_all_of(const scale_group_t *group, scale_group_predicate_t *predicate,
                        void *context);

/* Runs `finder` on every scale group of `source`, and rounds the values to nearest into `out`. For
 * a 2:4 part, `source` holds the kept values. `finder` may be NULL if the scale is per tensor and
 * already set. */
status_t quantize_scale_groups(quant_source_t *source, scale_finder_t *finder, part_t *out,
                               bool *complete);

/* The group of a row that begins at `col`, with only its values and their range. */
static inline scale_group_t scale_group_at(const float *row, size_t cols, size_t col,
                                           size_t group_size) {
    scale_group_t out = {.values = row + col, .count = min_size(group_size, cols - col)};
    value_range(out.values, out.count, &out.min, &out.max);
    return out;
}

/* The value with the largest magnitude. */
static inline float signed_absmax(const scale_group_t *group) {
    return -group->min > group->max ? group->min : group->max;
}

#endif
