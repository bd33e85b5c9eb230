/* The problem families that the GPU kit and the audit cover: typical combinations of weight format,
 * activation type and I/O type. */
#ifndef BENCH_KIT_FAMILIES_H
#define BENCH_KIT_FAMILIES_H

#include "gen/generator.h"

typedef struct {
    const char *name;
    const char *storage, *activations;
    opscope_type io_type;
    const char *instruction; /* that it should use, as nvdisasm prints it */
} problem_family_t;

/* Ends with one that has no name. */
extern const problem_family_t families[];

/* A NULL glob matches all. */
bool family_matches(const problem_family_t *family, const char *glob);
status_t require_family(const char *glob);

status_t family_problem(const problem_family_t *family, const architecture_t *arch, size_t n,
                        size_t k, problem_t *out);

#endif
