/* The exact rule for a cell: the scale, and offset, on whose grid every value already lies. */
#ifndef WEIGHTS_QUANTIZE_SCALE_RECOVER_H
#define WEIGHTS_QUANTIZE_SCALE_RECOVER_H

#include "weights/quantize/scale_groups.h"

/* Gives up if there is none. */
bool recover_scale(scale_group_t *subject);

#endif
