/* The lossy rule for a cell: the scale, and offset, that lose least. */
#ifndef WEIGHTS_FIT_SCALES_H
#define WEIGHTS_FIT_SCALES_H

#include "weights/fit/cells.h"

/* Never gives up. */
bool fit_scale(cell *subject);

#endif
