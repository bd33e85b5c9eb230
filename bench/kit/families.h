/* The specializations that the GPU kit and the audit go through, as users would ask for them. */
#ifndef BENCH_KIT_FAMILIES_H
#define BENCH_KIT_FAMILIES_H

#include "gen/generator.h"

typedef struct {
    const char *name;
    const char *storage, *activations;
    opscope_type io_type;
    const char *instruction; /* that it is meant to run on, as nvdisasm prints it */
} family_t;

/* Ends with one that has no name. */
extern const family_t families[];

/* NULL matches all. */
bool family_matches(const family_t *subject, const char *glob);
status_t require_family(const char *glob);

status_t family_problem(const family_t *subject, const architecture_t *arch, size_t rows,
                        size_t cols, problem_t *out);

#endif
