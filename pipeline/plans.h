/* The plans that a run has built so far, which later tensors share. */
#ifndef PIPELINE_PLANS_H
#define PIPELINE_PLANS_H

#include "gen/table.h"
#include "pipeline/string_map.h"

/* It starts as zeros. */
typedef struct {
    kernel_library_t library;
    string_map_t positions; /* in the library, by key */
} plan_set_t;

/* Gives the plan under a key, until the next is added. With `is_new`, it is empty: build it. */
status_t plan_set_entry(plan_set_t *plans, short_name_t key, library_plan_t **out, bool *is_new);
void plan_set_free(plan_set_t *plans);

#endif
