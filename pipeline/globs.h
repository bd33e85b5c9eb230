/* A list of globs, of which the last that matches a name counts. Plain names are found by hash, so
 * a line for each of a model's layers does not cost the square of their number. */
#ifndef PIPELINE_GLOBS_H
#define PIPELINE_GLOBS_H

#include "pipeline/string_map.h"

typedef struct {
    const char *glob;
    size_t number;
} wildcard_glob_t;

/* It starts as zeros. Globs are numbered from 1. */
typedef struct {
    size_t count;
    string_map_t numbers; /* by each glob's text: the last that has it */
    size_t wildcard_count;
    wildcard_glob_t *wildcards;
} glob_set_t;

/* `glob` must outlive the set. */
status_t glob_set_add(glob_set_t *set, const char *glob);
void glob_set_free(glob_set_t *set);

/* The number of the last glob that matches `name` or equals it, or 0. */
size_t glob_set_last_match(const glob_set_t *set, const char *name);

#endif
