/* The lossy rule for a cell: the scale, and offset, that lose least. */
#ifndef WEIGHTS_QUANTIZE_SCALES_H
#define WEIGHTS_QUANTIZE_SCALES_H

#include "weights/quantize/cells.h"

/* Never gives up. */
bool search_scale(scale_group_t *subject);

#endif
