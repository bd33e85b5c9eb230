/* The automatic choice of a format: one that holds already quantized weights exactly, or else the
 * smallest fast one within the budget. */
#ifndef PROBES_SELECT_AUTO_FORMAT_H
#define PROBES_SELECT_AUTO_FORMAT_H

#include "probes/select/format_search.h"

/* Sets the choice's reason. It may find no format. */
status_t choose_auto_format(format_search_t *search);

/* The largest rank that takes no more than `bits` for each weight; it may be 0. */
size_t max_rank_within(const format_search_t *search, double bits);
/* Tries the smallest rank that is within the budget, if there is one. */
status_t find_low_rank(format_search_t *search, size_t max_rank);

/* For a forced format that misses the budget: switches to it with column scales, if its error is
 * then within the budget, or under half of the typical row's or column's error without them. */
status_t try_column_scales(format_search_t *search);

/* How many constant columns the best format quantizes, which +outliers would keep in f16. */
status_t count_rounded_constants(const format_search_t *search, size_t *count);

#endif
