/* A cell is the set of values that share one scale: a group, a row, a block or the whole tensor.
 * Exact recovery and lossy fitting are both rules for one cell. */
#ifndef WEIGHTS_FIT_CELLS_H
#define WEIGHTS_FIT_CELLS_H

#include "weights/fit/levels.h"
#include "weights/fit/source.h"

typedef struct {
    const encoding *axes;
    precision precision;
    const float *values;
    const float *importance; /* of each value, or NULL */
    size_t count;
    float least, greatest;
    float *table; /* the shared table, or this row's own for the rule to fill */

    /* What a rule decides. */
    levels levels;
    float scale, offset; /* the offset is a float one; a zero point is levels.zero */
} cell;

/* Returns false to give up on the tensor. */
typedef bool cell_rule(cell *subject);

/* Applies `rule` to every cell of `from`, and rounds the values into `out` as it decided. For a
 * 2:4 part, `from` holds the kept values. With no rule, each row's first scale stands. */
status encode_cells(source *from, cell_rule *rule, part *out, bool *complete);

/* The value with the largest magnitude. */
static inline float cell_peak(const cell *subject) {
    return -subject->least > subject->greatest ? subject->least : subject->greatest;
}

#endif
