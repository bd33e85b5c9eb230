/* Chooses the built-in library's tiles by timing them. */
#ifndef BUILTIN_TUNE_H
#define BUILTIN_TUNE_H

#include "tuner/search/tuner.h"

/* Sets the tuner's architecture's kernels in `entry`, which the table has under `signature`. The
 * device must be real. */
status_t builtin_tune(tuner_t *tuner, const char *signature, effort_t effort, json_t *entry);

#endif
