/* How many candidates a search tries, and for how long. */
#ifndef TUNER_SEARCH_BUDGET_H
#define TUNER_SEARCH_BUDGET_H

#include "tuner/search/record.h"

typedef struct {
    size_t initial_trials, further_trials;
    size_t trials_per_round; /* of the further trials */
    double seconds_per_kernel;
    double final_seconds_per_kernel; /* 0 for no final round */
    bool uses_surrogate;             /* to propose further trials, and not the cost model alone */
} search_budget_t;

search_budget_t search_budget_for_effort(const tuner_t *tuner, effort_t effort);

/* The smaller budget of a search that is warm-started. It replaces one that uses the surrogate. */
search_budget_t search_budget_for_warm_start(similarity_t similarity);

#endif
