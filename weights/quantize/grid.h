/* The exact rule for a cell: the scale, and offset, on whose grid every value already lies. */
#ifndef WEIGHTS_QUANTIZE_GRID_H
#define WEIGHTS_QUANTIZE_GRID_H

#include "weights/quantize/cells.h"

/* Gives up if there is none. */
bool recover_scale(scale_group_t *subject);

#endif
