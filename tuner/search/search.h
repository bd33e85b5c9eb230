/* Finds the fastest verified plan for one problem and batch size. */
#ifndef TUNER_SEARCH_SEARCH_H
#define TUNER_SEARCH_SEARCH_H

#include "tuner/search/tuner.h"

typedef struct {
    candidate_t winner;
    double seconds;
    double reference_seconds; /* `seconds` times the gain in reference.h; 0 if unknown */
    char measured_on[128];    /* the device; empty if the seconds are estimates */
    size_t tried, rejected;   /* in this run */
    bool was_contended;       /* as in `timing` */
    bool was_cached, was_locked;
    effort_t completed;
    json_t *trials; /* candidate name to microseconds, or to why it was rejected; may be NULL */
} search_result_t;

void search_result_free(search_result_t *result);

/* What the next search would be given, going by its weight and the time left. */
effort_t next_search_effort(const tuner_t *tuner);

/* Finds a search that was finished with at least the run's effort; `was_cached` says if so. */
status_t search_lookup_cached(const tuner_t *tuner, const problem_t *problem, size_t batch,
                              search_result_t *out);

/* Needs the worker to have been given the tensor. With `afresh`, what the cache holds is ignored
 * and replaced. CHECK_FAILED if no candidate passes. */
status_t search_run(tuner_t *tuner, const problem_t *problem, size_t batch, bool ignores_cache,
                    search_result_t *out);

#endif
