/* The top of a matrix's spectrum. */
#ifndef PROBES_SPECTRUM_H
#define PROBES_SPECTRUM_H

#include "weights/matrix.h"

status_t largest_singular_value(const matrix_t *weights, double *sigma);

#endif
