/* Finds the fastest verified plan for one problem and batch size. */
#ifndef TUNER_SEARCH_SEARCH_H
#define TUNER_SEARCH_SEARCH_H

#include "tuner/search/tuner.h"

typedef struct {
    candidate_t winner;
    double seconds;
    double reference_seconds; /* `seconds` times the speedup in reference.h; 0 if unknown */
    char measured_on[128];    /* the device; empty if the seconds are estimates */
    size_t tried, rejected;   /* in this run */
    bool was_contended;       /* as in timing_t */
    bool was_cached, was_locked;
    effort_t completed;
    json_t *trials; /* candidate name to microseconds, or to why it was rejected; may be NULL */
} search_result_t;

void search_result_free(search_result_t *result);

typedef struct {
    effort_t effort;
    double deadline;          /* on clock_seconds(); may be infinite */
    double seconds_per_trial; /* expected; 0 if unknown */
} search_limits_t;

/* The effort that a search would get if it began now: none, once the deadline has passed. */
effort_t effort_within_deadline(const search_limits_t *limits);

/* Looks for a search that was finished with at least `min_effort`. `was_cached` says if it is
 * there. */
status_t search_lookup_cached(const tuner_t *tuner, const problem_t *problem, size_t batch,
                              effort_t min_effort, search_result_t *out);

/* The tuner's worker must have the tensor's test fixture. With `ignores_cache`, what the cache
 * holds is ignored and replaced. CHECK_FAILED if no candidate passes. */
status_t search_run(tuner_t *tuner, const problem_t *problem, size_t batch,
                    const search_limits_t *limits, bool ignores_cache, search_result_t *out);

#endif
