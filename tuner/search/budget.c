/* The search budget for each effort and kind of device. */
#include "tuner/search/budget.h"

// clang-format off
/*                        initial  further     per round  seconds each  in the final  surrogate */
static const search_budget_t timed[] = {
    [EFFORT_NONE] =       {1,      0,           0,       0.01,         0,            false},
    [EFFORT_QUICK] =      {2,      0,           0,       0.03,         0,            false},
    [EFFORT_NORMAL] =     {6,      8,           4,       0.08,         0,            false},
    [EFFORT_EXHAUSTIVE] = {8,      SIZE_MAX,    8,       0.15,         0,            false}};

/* Partial calls are short, so less time gives as many samples. */
static const search_budget_t partially_timed[] = {
    [EFFORT_NONE] =       {1,      0,           0,       0.01,         0,            false},
    [EFFORT_QUICK] =      {2,      0,           0,       0.02,         0,            false},
    [EFFORT_NORMAL] =     {5,      10,          4,       0.018,        0.06,         true},
    [EFFORT_EXHAUSTIVE] = {8,      SIZE_MAX,    8,       0.08,         0.6,          false}};

/* A different thread count changes the ranking less than a different batch size does. */
static const search_budget_t warm_started[SIMILARITY_COUNT] = {
    [SIMILAR_BUT_THREADS] =     {0,      2,           2,       0.018,        0.06,         true},
    [SIMILAR_BUT_BATCH] =       {0,      4,           4,       0.018,        0.06,         true}};

/* A candidate costs seconds on a simulator, and an estimate cannot tell close ones apart. */
static const search_budget_t simulated[] = {
    [EFFORT_NONE] =       {1,      0,           0,       0,            0,            false},
    [EFFORT_QUICK] =      {2,      0,           0,       0,            0,            false},
    [EFFORT_NORMAL] =     {4,      2,           2,       0,            0,            false},
    [EFFORT_EXHAUSTIVE] = {8,      SIZE_MAX,    8,       0,            0,            false}};
// clang-format on

search_budget_t search_budget_for_effort(const tuner_t *tuner, effort_t effort) {
    if (ranks_by_cost_model(tuner)) /* no search could improve on the cost model's best */
        return (search_budget_t){.initial_trials = 1};
    return (can_time_partial_calls(tuner) ? partially_timed
            : is_timed(&tuner->device)    ? timed
                                          : simulated)[effort];
}

search_budget_t search_budget_for_warm_start(similarity_t similarity) {
    return warm_started[similarity];
}
