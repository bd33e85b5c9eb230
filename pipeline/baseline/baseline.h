/* Compares a run's report with an earlier one, and fails if a speed or an error got worse. */
#ifndef PIPELINE_BASELINE_BASELINE_H
#define PIPELINE_BASELINE_BASELINE_H

#include "tuner/search/search.h"

/* Relative. An infinite tolerance turns its comparison off. */
typedef struct {
    double speed, error;
} tolerances_t;

/* The speed tolerance is above a shared machine's noise, and below the 0.2 that 25% more time
 * costs. */
#define DEFAULT_TOLERANCES ((tolerances_t){.speed = 0.12, .error = 0.05})

typedef struct {
    const char *path;
    tolerances_t tolerances;
    json_t *tensors; /* the report's entries, by name */
} baseline_t;

/* A file that is not a report, and a tolerance that nothing could exceed, are bad input. */
status_t baseline_read(const char *name, tolerances_t tolerances, baseline_t *out);
void baseline_free(baseline_t *baseline);

/* Replaces the times in `result`, which may be cached or absent, with times of this run. Call it
 * once for each distinct verified plan, while the tuner's worker has the first tensor that it
 * serves. */
status_t baseline_retime(const baseline_t *baseline, tuner_t *tuner, const char *tensor,
                         const problem_t *problem, size_t batch, const library_plan_t *plan,
                         search_result_t *result);

/* Adds the report's "baseline". CHECK_FAILED names what is worse, or could not be compared. */
status_t baseline_check(const baseline_t *baseline, json_t *report);

#endif
