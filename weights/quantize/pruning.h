/* 2:4 pruning, worked out again on each pass so that nothing as large as the tensor is kept. */
#ifndef WEIGHTS_QUANTIZE_PRUNING_H
#define WEIGHTS_QUANTIZE_PRUNING_H

#include "weights/quantize/source.h"

/* The two most important values of each four. */
row_reader pruned_rows(const source *from);

/* Fills `positions` with the place of each of those among its four. */
status pruned_positions(const source *from, uint8_t *positions);

/* Whether anything but zeros is dropped. */
status pruning_loses(source *from, bool *loses);

#endif
