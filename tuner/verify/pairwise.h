/* The space of problems, as independent axes, and a seeded set of points that covers it. */
#ifndef TUNER_VERIFY_PAIRWISE_H
#define TUNER_VERIFY_PAIRWISE_H

#include "gen/generator.h"

enum { MAX_PAIRWISE_PROBLEMS = 1024 }; /* five times what the cover takes */

/* Problems among which every two values of any two axes meet, unless no format has both. One axis
 * is the two architectures. Shapes are small and random. Returns how many. */
size_t pairwise_cover(const architecture_t *const architectures[2],
                      problem_t out[MAX_PAIRWISE_PROBLEMS]);

#endif
