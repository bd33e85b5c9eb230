/* The plans that a job has made so far, which later tensors share. */
#ifndef PIPELINE_PLANS_H
#define PIPELINE_PLANS_H

#include "tuner/search/search.h"

/* It starts as zeros. */
typedef struct {
    kernel_library library;
    search_result *results; /* one for each plan, with no trials */
    json_t *places;         /* by key */
} plan_list;

/* Both last until the next plan is added. */
typedef struct {
    library_plan *plan;
    search_result *result;
} listed_plan;

/* Gives the plan under a key. If there was none, `is_new` says that it is a blank to fill in. */
status plan_list_claim(plan_list *list, short_name key, listed_plan *out, bool *is_new);
void plan_list_free(plan_list *list);

#endif
