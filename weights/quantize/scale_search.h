/* The lossy rule for a cell: the scale, and offset, that lose least. */
#ifndef WEIGHTS_QUANTIZE_SCALE_SEARCH_H
#define WEIGHTS_QUANTIZE_SCALE_SEARCH_H

#include "weights/quantize/scale_groups.h"

/* Never gives up. */
bool search_scale(scale_group_t *subject);

#endif
