/* 2:4 pruning by magnitude, weighted by the activations' RMS if there is calibration data (as in
 * Wanda). It is recomputed on each pass, so that nothing as large as the tensor is kept. */
#ifndef WEIGHTS_QUANTIZE_PRUNING_H
#define WEIGHTS_QUANTIZE_PRUNING_H

#include "base/simd.h"
#include "weights/quantize/source.h"

/* Their positions, in rising order. The earlier of equal scores wins. */
INLINE void two_highest_of_four(const float scores[4], uint8_t positions[2]) {
    uint8_t found[5] = {0, 1};
    size_t count = 0;
#pragma GCC unroll 4
    for (uint8_t i = 0; i < 4; i++) {
        int higher_count = 0;
#pragma GCC unroll 4
        for (int j = 0; j < 4; j++)
            higher_count += j < i ? scores[j] >= scores[i] : scores[j] > scores[i];
        found[count] = i;
        count += higher_count < 2;
    }
    memcpy(positions, found, 2);
}

/* The two most important values of each four. */
row_reader_t pruned_rows(const quant_source_t *source);

/* Fills `positions` with each kept value's index, 0 to 3, in its group of four. */
status_t pruned_positions(const quant_source_t *source, uint8_t *positions);

/* Whether anything but zeros is dropped. */
status_t check_pruning_is_lossy(quant_source_t *source, bool *is_lossy);

#endif
