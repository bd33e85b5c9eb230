/* Calibration data: a layer's real input activations, for quantizing and for measuring output
 * error. */
#ifndef PROBES_SELECT_CALIBRATION_H
#define PROBES_SELECT_CALIBRATION_H

#include "weights/files/tensor_rows.h"

typedef struct {
    matrix_t x;        /* up to 512 tokens: the extreme ones, and the rest evenly spread */
    float *importance; /* how much each column's error counts, relative to a typical column's */
} calibration_t;

/* Takes the file's tensor of the same name, or its only one. */
status_t calibration_load(const tensor_file_t *file, const char *tensor_name, size_t cols,
                          calibration_t *out);
void calibration_free(calibration_t *calibration);

/* Synthetic activations for when there is no calibration data: seeded Gaussian tokens in which one
 * channel in 512, and at least one, is 30 times larger, as in a transformer. */
status_t default_activations(size_t cols, matrix_t *out);

#endif
