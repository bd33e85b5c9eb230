/* Holds a run to an earlier one's report. */
#ifndef PIPELINE_BASELINE_BASELINE_H
#define PIPELINE_BASELINE_BASELINE_H

#include "tuner/search/search.h"

/* Relative. An infinite one leaves its measure unjudged. */
typedef struct {
    double speed, error;
} tolerances;

/* The speed's lies between a shared machine's noise and the 0.2 that a quarter more time costs. */
#define DEFAULT_TOLERANCES ((tolerances){.speed = 0.12, .error = 0.05})

typedef struct {
    const char *path;
    tolerances allowed;
    json_t *tensors; /* the report's entries, by name */
} baseline;

/* What is no report, and a tolerance that nothing could exceed, are bad input. */
status baseline_read(const char *name, tolerances allowed, baseline *out);
void baseline_free(baseline *subject);

/* Puts times of this run in `result`, whose own may be from the cache, or absent. It is called once
 * for each distinct plan, which has been verified, with the first tensor that it serves. The run's
 * worker has that tensor. */
status baseline_retime(const baseline *earlier, tuning *run, const char *tensor,
                       const problem *subject, size_t batch, const library_plan *plan,
                       search_result *result);

/* Adds the report's "baseline". CHECK_FAILED names what is worse, or could not be compared. */
status baseline_judge(const baseline *earlier, json_t *report);

#endif
