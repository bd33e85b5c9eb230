/* The space of problems, as independent axes, and seeded sets of points in it. */
#ifndef TESTS_UNIT_SPACE_H
#define TESTS_UNIT_SPACE_H

#include "gen/generator.h"

enum { MOST_POINTS = 1024 };

/* Problems among which every two values of any two axes meet, unless no format has both. Shapes
 * are random, and the architecture is the best or the portable one. Returns how many. */
size_t pairwise_problems(problem out[MOST_POINTS]);

#endif
