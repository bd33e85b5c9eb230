/* The plans that a job has made so far, which later tensors share. */
#ifndef PIPELINE_PLANS_H
#define PIPELINE_PLANS_H

#include "tuner/search/search.h"

/* It starts as zeros. */
typedef struct {
    kernel_library_t library;
    search_result_t *results; /* one for each plan, with no trials */
    json_t *places;           /* by key */
} plan_list_t;

/* Both last until the next plan is added. */
typedef struct {
    library_plan_t *plan;
    search_result_t *result;
} listed_plan_t;

/* Gives the plan under a key. If there was none, `is_new` says that it is a blank to fill in. */
status_t plan_list_claim(plan_list_t *list, short_name_t key, listed_plan_t *out, bool *is_new);
void plan_list_free(plan_list_t *list);

#endif
