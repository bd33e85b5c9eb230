/* Random weights of any format, independent of verification's synthetic ones. */
#ifndef TESTS_TEMPLATES_MUTATION_RANDOM_WEIGHTS_H
#define TESTS_TEMPLATES_MUTATION_RANDOM_WEIGHTS_H

#include "weights/formats/encoded.h"

/* Every finite code occurs. Channels range in magnitude from large to far below f16's smallest
 * normal. */
status_t random_weights(const format_t *format, size_t n, size_t k, uint64_t seed, encoded_t *out);

#endif
