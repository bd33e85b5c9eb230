/* The programmes for each kind of device. */
#include "tuner/search/budget.h"

// clang-format off
/*                        leaders  challengers  at once  seconds each  in the final  follows times */
static const programme_t timed[] = {
    [EFFORT_NONE] =       {1,      0,           0,       0.01,         0,            false},
    [EFFORT_QUICK] =      {2,      0,           0,       0.03,         0,            false},
    [EFFORT_NORMAL] =     {6,      8,           4,       0.08,         0,            false},
    [EFFORT_EXHAUSTIVE] = {8,      SIZE_MAX,    8,       0.15,         0,            false}};

/* Where every sample is short, less time tells more. */
static const programme_t sliced[] = {
    [EFFORT_NONE] =       {1,      0,           0,       0.01,         0,            false},
    [EFFORT_QUICK] =      {2,      0,           0,       0.02,         0,            false},
    [EFFORT_NORMAL] =     {5,      10,          4,       0.018,        0.06,         true},
    [EFFORT_EXHAUSTIVE] = {8,      SIZE_MAX,    8,       0.08,         0.6,          false}};

/* Threads change the order less than a batch does. */
static const programme_t borrowing[LIKENESSES] = {
    [OTHER_THREADS] =     {0,      2,           2,       0.018,        0.06,         true},
    [OTHER_BATCH] =       {0,      4,           4,       0.018,        0.06,         true}};

/* A candidate costs seconds on a simulator, and an estimate cannot tell close ones apart. */
static const programme_t simulated[] = {
    [EFFORT_NONE] =       {1,      0,           0,       0,            0,            false},
    [EFFORT_QUICK] =      {2,      0,           0,       0,            0,            false},
    [EFFORT_NORMAL] =     {4,      2,           2,       0,            0,            false},
    [EFFORT_EXHAUSTIVE] = {8,      SIZE_MAX,    8,       0,            0,            false}};
// clang-format on

programme_t usual_programme(const tuning_t *run, effort_t level) {
    if (is_guessed(run)) /* no effort could find anything to beat the model's best */
        return (programme_t){.leaders = 1};
    return (is_sliceable(run) ? sliced : is_timed(&run->device) ? timed : simulated)[level];
}

programme_t borrowing_programme(likeness_t kind) {
    return borrowing[kind];
}
