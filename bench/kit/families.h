/* The specializations that the GPU kit and the audit go through, as users would ask for them. */
#ifndef BENCH_KIT_FAMILIES_H
#define BENCH_KIT_FAMILIES_H

#include "gen/generator.h"

typedef struct {
    const char *name;
    const char *storage, *activations;
    opscope_type io_type;
    const char *instruction; /* that it is meant to run on, as nvdisasm prints it */
} family;

/* Ends with one that has no name. */
extern const family families[];

/* NULL matches all. */
bool family_matches(const family *subject, const char *glob);
status require_family(const char *glob);

status family_problem(const family *subject, const architecture *arch, size_t rows, size_t cols,
                      problem *out);

#endif
