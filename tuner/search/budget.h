/* How many candidates a search tries, and for how long. */
#ifndef TUNER_SEARCH_BUDGET_H
#define TUNER_SEARCH_BUDGET_H

#include "tuner/search/record.h"

typedef struct {
    size_t initial_trials, further_trials;
    size_t trials_per_round; /* challengers in a round */
    double seconds_per_kernel;
    double final_seconds_per_kernel; /* with none, there is no final */
    bool uses_surrogate;             /* in choosing challengers, and not only the model */
} search_budget_t;

search_budget_t search_budget_for_effort(const tuner_t *tuner, effort_t effort);

/* In place of one that follows times, for a search that opens with the best of a like one. */
search_budget_t search_budget_for_warm_start(similarity_t similarity);

#endif
