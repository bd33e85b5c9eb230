/* Holds a run to an earlier one's report. */
#ifndef PIPELINE_BASELINE_BASELINE_H
#define PIPELINE_BASELINE_BASELINE_H

#include "tuner/search/search.h"

/* Relative. An infinite one leaves its measure unjudged. */
typedef struct {
    double speed, error;
} tolerances_t;

/* The speed's lies between a shared machine's noise and the 0.2 that a quarter more time costs. */
#define DEFAULT_TOLERANCES ((tolerances_t){.speed = 0.12, .error = 0.05})

typedef struct {
    const char *path;
    tolerances_t tolerances;
    json_t *tensors; /* the report's entries, by name */
} baseline_t;

/* What is no report, and a tolerance that nothing could exceed, are bad input. */
status_t baseline_read(const char *name, tolerances_t allowed, baseline_t *out);
void baseline_free(baseline_t *subject);

/* Puts times of this run in `result`, whose own may be from the cache, or absent. It is called once
 * for each distinct plan, which has been verified, with the first tensor that it serves. The run's
 * worker has that tensor. */
status_t baseline_retime(const baseline_t *earlier, tuner_t *run, const char *tensor,
                         const problem_t *subject, size_t batch, const library_plan_t *plan,
                         search_result_t *result);

/* Adds the report's "baseline". CHECK_FAILED names what is worse, or could not be compared. */
status_t baseline_check(const baseline_t *earlier, json_t *report);

#endif
