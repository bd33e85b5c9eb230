/* Tries each matrix instruction on a real device before any kernel relies on it. */
#ifndef TUNER_SEARCH_SELFTESTS_H
#define TUNER_SEARCH_SELFTESTS_H

#include "tuner/search/tuner.h"

/* Sets run->failed_gates, warns of each failure, and appends every gate's outcome to `report`.
 * The cache remembers a pass. A failure is tried again next time, in case it was the moment's. */
status_t run_selftests(tuner_t *tuner, json_t *report);

#endif
