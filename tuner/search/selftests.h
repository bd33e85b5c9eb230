/* Tries each matrix instruction on a real device before any kernel relies on it. */
#ifndef TUNER_SEARCH_SELFTESTS_H
#define TUNER_SEARCH_SELFTESTS_H

#include "tuner/search/tuner.h"

/* Sets the tuner's failed_selftests, warns of each failure, and appends every outcome to `report`.
 * A pass is cached. A failure is not, since it may be transient. */
status_t run_selftests(tuner_t *tuner, json_t *report);

#endif
