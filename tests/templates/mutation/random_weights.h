/* Random weights of any format, which owe nothing to verification's patterns. */
#ifndef TESTS_TEMPLATES_MUTATION_RANDOM_WEIGHTS_H
#define TESTS_TEMPLATES_MUTATION_RANDOM_WEIGHTS_H

#include "weights/formats/encoded.h"

/* Every finite code occurs. Rows range in size from large to far below f16's least normal. */
status_t draw_weights(const format_t *format, size_t rows, size_t cols, uint64_t seed,
                      encoded_t *out);

#endif
