/* Seeded matrices with a known structure, one kind for each family of formats. */
#ifndef PROBES_SYNTHETIC_H
#define PROBES_SYNTHETIC_H

#include "weights/matrix.h"

/* The name of kind number `index`, or NULL past the last. */
const char *synthetic_kind(size_t index);

status_t synthesize(const char *kind, size_t rows, size_t cols, uint64_t seed, matrix_t *out);

#endif
