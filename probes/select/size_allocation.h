/* Picks one option for each tensor of a size plan: a multiple-choice knapsack problem. */
#ifndef PROBES_SELECT_SIZE_ALLOCATION_H
#define PROBES_SELECT_SIZE_ALLOCATION_H

#include "probes/select/size_plan.h"

/* Returns their total size. */
size_t choose_smallest_options(size_plan_t *plan);

/* The smallest options must fit. The result's loss is never above that of one rung for all. */
status_t choose_best_options(size_plan_t *plan);

#endif
