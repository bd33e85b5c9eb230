/* The lossless scale finder: the scale, and offset, on whose grid all of a group's values already
 * lie. */
#ifndef WEIGHTS_QUANTIZE_SCALE_RECOVER_H
#define WEIGHTS_QUANTIZE_SCALE_RECOVER_H

#include "weights/quantize/scale_groups.h"

/* Returns false if there is none. */
bool recover_scale(scale_group_t *group);

#endif
