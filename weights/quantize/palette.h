/* Palettes (lookup tables, or codebooks): recovering the one that a tensor already uses, or fitting
 * one by k-means. */
#ifndef WEIGHTS_QUANTIZE_PALETTE_H
#define WEIGHTS_QUANTIZE_PALETTE_H

#include "weights/quantize/scale_groups.h"

/* Tables of up to 4 bits are fitted on the int8 grid, where a kernel needs one shuffle. */
status_t fit_palette(quant_source_t *source, part_t *out);

/* Also sets the part's table_bytes. */
status_t recover_palette(quant_source_t *source, part_t *out, bool *is_exact);

#endif
