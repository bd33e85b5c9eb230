/* The exact rule for a cell: the scale, and offset, on whose grid every value already lies. */
#ifndef WEIGHTS_FIT_GRID_H
#define WEIGHTS_FIT_GRID_H

#include "weights/fit/cells.h"

/* Gives up if there is none. */
bool recover_scale(cell *subject);

#endif
