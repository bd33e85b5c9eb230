/* How many candidates a search tries, and for how long. */
#ifndef TUNER_SEARCH_BUDGET_H
#define TUNER_SEARCH_BUDGET_H

#include "tuner/search/record.h"

typedef struct {
    size_t leaders, challengers;
    size_t at_once; /* challengers in a round */
    double seconds_each;
    double final_seconds_each; /* with none, there is no final */
    bool follows_times;        /* in choosing challengers, and not only the model */
} programme_t;

programme_t usual_programme(const tuning_t *run, effort_t level);

/* In place of one that follows times, for a search that opens with the best of a like one. */
programme_t borrowing_programme(likeness_t kind);

#endif
