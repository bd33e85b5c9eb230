/* A cell is the set of values that share one scale: a group, a row, a block or the whole tensor.
 * Exact recovery and lossy fitting are both rules for one cell. */
#ifndef WEIGHTS_QUANTIZE_SCALE_GROUPS_H
#define WEIGHTS_QUANTIZE_SCALE_GROUPS_H

#include "weights/quantize/levels.h"
#include "weights/quantize/source.h"

/* What a cell that is a whole tensor has in place of all its values. */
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
    /* If set, `values` holds only the first rows, which are enough for an estimate. Only tables and
     * floats have one scale for a tensor, so only their rules need scale_group_all_of(). */
    whole_tensor_t *whole_tensor;
    float min, max;
    float *table; /* the shared table, or this row's own for the rule to fill */

    /* What a rule decides. */
    levels_t levels;
    float scale, offset; /* the offset is a float one; a zero point is levels.zero */
} scale_group_t;

/* Returns false to give up on the tensor. */
typedef bool scale_finder_t(scale_group_t *subject);

/* Whether `test` passes on all of a cell's values, which it may get in several pieces. */
typedef bool scale_group_predicate_t(const scale_group_t *piece, void *context);
bool scale_group_all_of(const scale_group_t *subject, scale_group_predicate_t *test, void *context);

/* Applies `rule` to every cell of `from`, and rounds the values into `out` as it decided. For a
 * 2:4 part, `from` holds the kept values. A tensor with one scale needs no rule if that is set. */
status_t quantize_scale_groups(quant_source_t *from, scale_finder_t *rule, part_t *out,
                               bool *complete);

/* The group of a row that begins at `col`, with only its values and their range. */
static inline scale_group_t scale_group_at(const float *row, size_t cols, size_t col,
                                           size_t group) {
    scale_group_t out = {.values = row + col, .count = min_size(group, cols - col)};
    value_range(out.values, out.count, &out.min, &out.max);
    return out;
}

/* The value with the largest magnitude. */
static inline float signed_absmax(const scale_group_t *subject) {
    return -subject->min > subject->max ? subject->min : subject->max;
}

#endif
