/* 2:4 pruning, worked out again on each pass so that nothing as large as the tensor is kept. */
#ifndef WEIGHTS_QUANTIZE_PRUNING_H
#define WEIGHTS_QUANTIZE_PRUNING_H

#include "weights/quantize/source.h"

/* The two most important values of each four. */
row_reader_t pruned_rows(const quant_source_t *from);

/* Fills `positions` with the place of each of those among its four. */
status_t pruned_positions(const quant_source_t *from, uint8_t *positions);

/* Whether anything but zeros is dropped. */
status_t check_pruning_is_lossy(quant_source_t *from, bool *loses);

#endif
