/* Counts distinct values. */
#ifndef PROBES_CARDINALITY_H
#define PROBES_CARDINALITY_H

#include "weights/matrix.h"

/* After rounding to 1 / steps_per_unit, or exactly if that is 0. The count stops at limit + 1. */
status_t count_distinct(const matrix_t *weights, float steps_per_unit, size_t limit, size_t *count);

#endif
