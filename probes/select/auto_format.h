/* The choice when no format is named: one that holds quantized weights exactly, or else the
 * smallest fast one within the budget. */
#ifndef PROBES_SELECT_AUTO_FORMAT_H
#define PROBES_SELECT_AUTO_FORMAT_H

#include "probes/select/format_search.h"

/* Sets the reason. There may be no winner. */
status_t choose_auto_format(format_search_t *state);

/* The largest rank that takes no more than `bits` for each weight; it may be 0. */
size_t largest_rank_within(const format_search_t *state, double bits);
/* Enters the least rank that is within the budget, if there is one. */
status_t find_low_rank(format_search_t *state, size_t largest_rank);

/* For a forced format that misses the budget: takes it with column scales, if its error is then
 * within the budget, or under half of the typical line's. */
status_t try_column_scales(format_search_t *state);

/* How many constant columns the winner rounds, which +outliers would keep apart. */
status_t count_rounded_constants(const format_search_t *state, size_t *count);

#endif
