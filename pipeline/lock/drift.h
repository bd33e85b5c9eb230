/* Says how a run differs from its lock file. */
#ifndef PIPELINE_LOCK_DRIFT_H
#define PIPELINE_LOCK_DRIFT_H

#include "base/json.h"

typedef struct {
    size_t count;
    buffer_t lines; /* for the first few */
} drift_t;

__attribute__((format(printf, 2, 3))) void drift_add(drift_t *drift, const char *pattern, ...);

/* Whether `locked` says what each member of `now` does. It may have more, from a later release, and
 * one that it lacks is null. */
bool agrees_with(const json_t *locked, json_t *now);

/* Adds each text among the members of `now` that `locked` has otherwise. */
void drift_compare(drift_t *drift, const char *label, const json_t *locked, json_t *now);

/* CHECK_FAILED if there is any. It frees `drift`. */
status_t drift_require_none(drift_t *drift, const char *lock_path);

#endif
