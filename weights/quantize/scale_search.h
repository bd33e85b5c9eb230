/* The lossy scale finder: the scale, and offset, with the lowest squared error, weighted by
 * importance. */
#ifndef WEIGHTS_QUANTIZE_SCALE_SEARCH_H
#define WEIGHTS_QUANTIZE_SCALE_SEARCH_H

#include "weights/quantize/scale_groups.h"

/* Always returns true. */
bool search_scale(scale_group_t *group);

#endif
