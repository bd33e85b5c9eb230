/* A lower bound on the error of any format with few levels, whatever its scales and tables. It
 * rules out most candidates for ordinary weights without fitting them.
 *
 * Weights that share a scale can take only as many values as there are codes. So of the gaps
 * between them, sorted, all but that many must close, and closing a gap g costs at least g^2 / 2.
 */
#ifndef PROBES_SELECT_LEVEL_BOUND_H
#define PROBES_SELECT_LEVEL_BOUND_H

#include "weights/quantize/source.h"

enum { BOUND_RUN_LENGTHS = 3, BOUND_WIDTHS = 4 }; /* 16, 32 and 64 weights; 1 to 4 bits */

typedef struct {
    double errors[BOUND_RUN_LENGTHS][BOUND_WIDTHS];
} level_bounds_t;

status_t level_bounds_measure(const quant_source_t *source, level_bounds_t *out);

/* The relative error that the format has at least, in the typical run of weights; or 0. */
double level_bound(const level_bounds_t *bounds, const format_t *format);

#endif
