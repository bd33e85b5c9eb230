/* 2:4 pruning by magnitude, weighted by the activations' RMS if there is calibration data (as in
 * Wanda). It is recomputed on each pass, so that nothing as large as the tensor is kept. */
#ifndef WEIGHTS_QUANTIZE_PRUNING_H
#define WEIGHTS_QUANTIZE_PRUNING_H

#include "weights/quantize/source.h"

/* The two most important values of each four. */
row_reader_t pruned_rows(const quant_source_t *source);

/* Fills `positions` with each kept value's index, 0 to 3, in its group of four. */
status_t pruned_positions(const quant_source_t *source, uint8_t *positions);

/* Whether anything but zeros is dropped. */
status_t check_pruning_is_lossy(quant_source_t *source, bool *is_lossy);

#endif
